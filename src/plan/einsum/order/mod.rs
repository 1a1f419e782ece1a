//! The search for a contraction order and for labels to slice: a pure function of labels and sizes.
//!
//! Flops are counted as opt_einsum counts them: a step's index space, twice over if it sums a label.

mod cache;
mod exact;
mod greedy;
mod refine;
mod search;
mod slicing;
mod tree;

pub use cache::OrderCache;
pub use search::{Goal, find};
pub use tree::{HUGE, Tree};

/// Pairs to contract. Operands are numbered from 0, and each pair's product takes the next number.
pub type Order = Vec<(usize, usize)>;

/// A label that only one operand has is open, or else has been summed away already.
#[derive(Clone, Debug, Default)]
pub struct Network {
    /// The labels of each operand, as indices into `sizes`.
    pub operands: Vec<Vec<usize>>,
    pub sizes: Vec<usize>,
    /// Whether each label outlives the contraction.
    pub open: Vec<bool>,
    /// Whether each operand is an intermediate itself, left by such a sum.
    pub presummed: Vec<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Optimize {
    /// As hard a search as the contraction's own cost justifies.
    Auto,
    Greedy,
    Optimal,
    LeftToRight,
}

#[derive(Clone, Debug, Default)]
pub struct Solution {
    pub order: Order,
    /// Each sliced label, and the length of the runs that it is cut into. The last may be shorter.
    pub cuts: Vec<(usize, usize)>,
}

impl Solution {
    pub fn slices(&self, sizes: &[usize]) -> f64 {
        self.cuts.iter().map(|&(label, run)| sizes[label].div_ceil(run) as f64).product()
    }

    /// The labels' sizes within one slice.
    pub fn sliced(&self, sizes: &[usize]) -> Vec<usize> {
        let mut sizes = sizes.to_vec();
        self.cuts.iter().for_each(|&(label, run)| sizes[label] = run);
        sizes
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::cancel::Cancel;

    type Live = Vec<Option<BTreeSet<usize>>>;

    /// Contracts one pair by the definition, and gives its flops and the size of its product.
    fn contract(
        network: &Network,
        sizes: &[usize],
        live: &mut Live,
        (left, right): (usize, usize),
    ) -> (f64, f64) {
        let both = &live[left].take().unwrap() | &live[right].take().unwrap();
        let needed = |l: &usize| network.open[*l] || live.iter().flatten().any(|o| o.contains(l));
        let kept: BTreeSet<_> = both.iter().copied().filter(needed).collect();
        let size = |labels: &BTreeSet<usize>| {
            labels.iter().map(|&label| sizes[label] as f64).product::<f64>()
        };
        let outcome = (size(&both) * if kept.len() < both.len() { 2.0 } else { 1.0 }, size(&kept));
        live.push(Some(kept));
        outcome
    }

    fn cheapest_by_brute_force(network: &Network, live: &Live) -> f64 {
        let ids: Vec<_> = (0..live.len()).filter(|&id| live[id].is_some()).collect();
        let pairs =
            ids.iter().flat_map(|&a| ids.iter().filter(move |&&b| a < b).map(move |&b| (a, b)));
        let costs = pairs.map(|pair| {
            let mut live = live.clone();
            contract(network, &network.sizes, &mut live, pair).0
                + cheapest_by_brute_force(network, &live)
        });
        costs.reduce(f64::min).unwrap_or(0.0)
    }

    fn random_network(random: &mut fastrand::Rng, count: usize) -> (Network, Live) {
        let labels = random.usize(1..2 * count);
        let mut some_labels =
            || (0..labels).filter(|_| random.usize(..count) < 2).collect::<Vec<_>>();
        let operands: Vec<_> = (0..count).map(|_| some_labels()).collect();
        let holders = |label| operands.iter().filter(|o| o.contains(&label)).count();
        let open = (0..labels).map(|label| holders(label) < 2 || random.u8(..4) == 0).collect();
        let sizes = (0..labels).map(|_| random.usize(2..7)).collect();
        let live = operands.iter().map(|o| Some(o.iter().copied().collect())).collect();
        (Network { operands, sizes, open, presummed: vec![false; count] }, live)
    }

    fn goal(optimize: Optimize, limit: Option<usize>) -> Goal<'static> {
        Goal { optimize, path: None, limit, room: f64::INFINITY, most_slices: 1e300 }
    }

    #[test]
    fn every_search_gives_a_whole_order_and_the_exact_ones_the_cheapest() {
        let mut random = fastrand::Rng::with_seed(1);
        for round in 0..200 {
            let (network, start) = random_network(&mut random, 3 + round % 3);
            let cheapest = cheapest_by_brute_force(&network, &start);
            for optimize in
                [Optimize::Auto, Optimize::Optimal, Optimize::Greedy, Optimize::LeftToRight]
            {
                let order =
                    find(&network, &goal(optimize, None), &Cancel::default()).unwrap().order;
                assert_eq!(order.len(), start.len() - 1, "{optimize:?} on {network:?}");
                let mut live = start.clone();
                let cost: f64 = order
                    .iter()
                    .map(|&pair| contract(&network, &network.sizes, &mut live, pair).0)
                    .sum();
                if matches!(optimize, Optimize::Auto | Optimize::Optimal) {
                    assert_eq!(cost, cheapest, "{network:?}");
                }
            }
        }
    }

    #[test]
    fn no_intermediate_of_any_slice_is_past_the_limit() {
        let mut random = fastrand::Rng::with_seed(2);
        for round in 0..60 {
            let ((network, mut live), limit) =
                (random_network(&mut random, 3 + round % 20), 1 << (round % 7));
            let solution =
                find(&network, &goal(Optimize::Auto, Some(limit)), &Cancel::default()).unwrap();
            assert!(
                solution.cuts.iter().all(|&(label, run)| (1..network.sizes[label]).contains(&run))
            );
            let sizes = solution.sliced(&network.sizes);
            for &pair in solution.order.split_last().unwrap().1 {
                assert!(
                    contract(&network, &sizes, &mut live, pair).1 <= limit as f64,
                    "{network:?}"
                );
            }
        }
    }
}
