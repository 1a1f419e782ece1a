//! Improves a tree by solving small pieces of it exactly.

use fastrand::Rng;

use super::exact;
use super::tree::Tree;
use crate::cancel::Cancel;
use crate::error::Result;

pub struct Refiner<'a> {
    pub random: Rng,
    pub cancel: &'a Cancel,
    /// No new intermediate is larger.
    pub limit: f64,
}

impl Refiner<'_> {
    /// Goes over the dearest steps, with pieces of `width` tensors, until a pass gains little or the
    /// tree's work reaches `until`.
    pub fn refine(&mut self, tree: &mut Tree, width: usize, until: f64) -> Result<()> {
        for pass in 0.. {
            let before = tree.flops();
            // Steps this cheap cannot matter even all together.
            let negligible = before * 0.003 / tree.operands as f64;
            let mut steps: Vec<_> = (tree.operands..tree.nodes.len())
                .filter(|&id| tree.nodes[id].flops > negligible)
                .collect();
            steps.sort_by(|&a, &b| tree.nodes[b].flops.total_cmp(&tree.nodes[a].flops));
            tree.work += 8 * tree.operands;
            // A step is also part of its parent's piece, which reaches other neighbours.
            let mut parents = vec![tree.root(); tree.nodes.len()];
            tree.nodes.iter().enumerate().for_each(|(id, node)| {
                node.children.into_iter().flatten().for_each(|child| parents[child] = id)
            });
            let mut done = vec![false; tree.nodes.len()];
            for top in steps.into_iter().flat_map(|id| [id, parents[id]]) {
                if tree.work as f64 > until {
                    return Ok(());
                }
                if !std::mem::replace(&mut done[top], true) {
                    self.rebuild(tree, top, width, pass % 2 == 1)?;
                }
            }
            if pass > 0 && tree.flops() >= 0.995 * before {
                break;
            }
        }
        Ok(())
    }

    /// Replaces the steps just under `top` by the best that there are.
    pub fn rebuild(
        &mut self,
        tree: &mut Tree,
        top: usize,
        width: usize,
        at_random: bool,
    ) -> Result<()> {
        let (mut parts, mut inner) = (vec![top], Vec::new());
        while parts.len() < width {
            let mut appeal =
                |id: usize| if at_random { self.random.f64() } else { tree.nodes[id].flops };
            let products = (0..parts.len())
                .filter(|&index| parts[index] >= tree.operands)
                .map(|index| (appeal(parts[index]), index));
            let Some((_, index)) = products.max_by(|a, b| a.0.total_cmp(&b.0)) else { break };
            inner.push(parts[index]);
            parts.splice(index..=index, tree.nodes[parts[index]].children.expect("a product"));
        }
        if parts.len() < 3 {
            return Ok(());
        }
        tree.work += exact::work(parts.len()) as usize;
        let is_allowed = inner[1..].iter().all(|&id| tree.nodes[id].size <= self.limit);
        let bound = if is_allowed {
            inner.iter().map(|&id| tree.nodes[id].flops).sum::<f64>() * (1.0 - 1e-9)
        } else {
            f64::MAX
        };
        let Some(order) = exact::search(tree, &parts, bound, self.limit, self.cancel)? else {
            return Ok(());
        };
        // The new steps take the old ones' places, the last of them the top's.
        for ((left, right), place) in order.into_iter().zip(inner.into_iter().rev()) {
            tree.nodes[place] = tree.join(parts[left], parts[right]);
            parts.push(place);
        }
        Ok(())
    }
}
