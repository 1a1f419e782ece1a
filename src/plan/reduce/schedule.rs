//! Which piece reads each block of a chunked array, and which piece joins it to each of its regions.

use super::chunked::Block;
use super::regions::Region;
use crate::program::Slot;
use crate::tensor::Shape;

/// Small blocks share a program, up to this many bytes, once there are enough programs for any pool.
const PIECE_BYTES: usize = 1 << 20;
const ENOUGH_PIECES: usize = 64;
const GAPS_PER_PIECE: usize = 256;

/// What one program does for one region.
pub struct Stage<'a> {
    pub region: &'a Region,
    /// The region as the earlier of its blocks have made it, and the blocks that join it now.
    pub so_far: Option<Slot>,
    pub blocks: &'a [usize],
    /// Where it is kept for later blocks. If there are none, it is folded.
    pub kept_in: Option<Slot>,
}

/// The blocks that each piece reads. An input that no region needs is not read at all.
pub fn groups(blocks: &[Block], regions: &[Region], combines: bool) -> Vec<Vec<usize>> {
    let mut needed = vec![false; blocks.last().map_or(0, |last| last.input + 1)];
    regions
        .iter()
        .flat_map(|region| &region.holders)
        .for_each(|&block| needed[blocks[block].input] = true);
    let mut order: Vec<_> =
        (0..blocks.len()).filter(|&block| needed[blocks[block].input]).collect();
    if combines && regions.iter().any(|region| region.holders.len() > 1) {
        // Blocks that overlap are read close together, so that little waits. Only row-major chunks are
        // streamed beside others, so each one's blocks keep their order.
        order.sort_by_cached_key(|&block| {
            blocks[block].cells.iter().map(|run| run.start).collect::<Shape>()
        });
    }
    let (mut groups, mut bytes) = (Vec::<Vec<usize>>::new(), 0);
    for &block in &order {
        bytes += blocks[block].ty.bytes();
        match groups.last_mut() {
            Some(group) if bytes <= PIECE_BYTES && group.len() < order.len() / ENOUGH_PIECES => {
                group.push(block)
            }
            _ => {
                groups.push(vec![block]);
                bytes = blocks[block].ty.bytes();
            }
        }
    }
    groups
}

/// What each piece does. A region's blocks join it in their listed order, each as soon as it and those
/// before it have been read. Pieces for the gaps follow those of the `groups`.
pub fn stages<'a>(
    groups: &[Vec<usize>],
    blocks: usize,
    regions: &'a [Region],
) -> Vec<Vec<Stage<'a>>> {
    let mut read_by = vec![0; blocks];
    groups
        .iter()
        .enumerate()
        .for_each(|(piece, group)| group.iter().for_each(|&block| read_by[block] = piece));
    let mut stages: Vec<Vec<_>> = groups.iter().map(|_| Vec::new()).collect();
    // A block's slot is its own number, and those of assembled regions follow.
    let mut slots = blocks..;
    for region in regions {
        let (mut rest, mut so_far) = (&region.holders[..], None);
        while let Some(&first) = rest.first() {
            let ready = rest.iter().take_while(|&&block| read_by[block] <= read_by[first]).count();
            let kept_in = if ready < rest.len() { slots.next() } else { None };
            stages[read_by[first]].push(Stage { region, so_far, blocks: &rest[..ready], kept_in });
            (rest, so_far) = (&rest[ready..], kept_in);
        }
    }
    let gaps: Vec<_> = regions.iter().filter(|region| region.holders.is_empty()).collect();
    let fill = |&region| Stage { region, so_far: None, blocks: &[], kept_in: None };
    stages.extend(gaps.chunks(GAPS_PER_PIECE).map(|gaps| gaps.iter().map(fill).collect()));
    stages
}
