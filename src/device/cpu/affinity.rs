//! Keeps helpers off the core of the thread that wakes them.
//!
//! When a job starts, the thread that handed it over is often still running. With few cores, Linux then
//! finds none idle, and leaves the helper waiting behind the job itself for milliseconds.

use std::thread::JoinHandle;

/// With more helpers than this there is nearly always an idle core.
const MOST_HELPERS: usize = 3;

#[derive(Default)]
pub struct Affinity {
    helpers: Vec<JoinHandle<()>>,
    /// The core that they are kept off.
    avoided: Option<usize>,
}

impl Affinity {
    pub fn new(helpers: Vec<JoinHandle<()>>) -> Self {
        if helpers.len() > MOST_HELPERS { Self::default() } else { Self { helpers, avoided: None } }
    }

    /// Lets the helpers run wherever the caller may, but for where it is. A refusal costs only speed.
    #[cfg(target_os = "linux")]
    pub fn avoid_caller(&mut self) {
        use std::os::unix::thread::JoinHandleExt;

        // SAFETY: the set is plain data of the size given, and a thread that has a handle can be named.
        unsafe {
            let core = usize::try_from(libc::sched_getcpu()).ok();
            let (mut cores, size) = (std::mem::zeroed(), size_of::<libc::cpu_set_t>());
            let is_news = std::mem::replace(&mut self.avoided, core) != core;
            let Some(core) = core.filter(|&core| is_news && core < 8 * size) else { return };
            if libc::sched_getaffinity(0, size, &mut cores) == 0 && libc::CPU_COUNT(&cores) > 1 {
                libc::CPU_CLR(core, &mut cores);
                for helper in &self.helpers {
                    libc::pthread_setaffinity_np(helper.as_pthread_t() as _, size, &cores);
                }
            }
        }
    }

    #[cfg(not(target_os = "linux"))]
    pub fn avoid_caller(&mut self) {
        _ = (&self.helpers, self.avoided);
    }
}
