//! Which replica should have which shard. No I/O.

use std::cmp::Reverse;

use super::Role;

/// The replica, by its place in `roles`, that each shard should have. `owners` are those that have them
/// now, and `weights` say how much work each is.
///
/// Shards with work are spread by weight, and the others by number, as work may come to any of them.
pub(super) fn targets(owners: &[Option<usize>], roles: &[Role], weights: &[usize]) -> Vec<Option<usize>> {
    let of = |role| (0..roles.len()).filter(|replica| roles[*replica] == role).collect::<Vec<_>>();
    let ready = of(Role::Ready);
    let takers = if ready.is_empty() { of(Role::Waiting) } else { ready.clone() };
    let mut targets: Vec<_> =
        owners.iter().map(|replica| replica.filter(|replica| roles[*replica] != Role::Leaving)).collect();
    for has_work in [true, false] {
        let shards = (0..owners.len()).filter(|shard| (weights[*shard] > 0) == has_work);
        let mut shards: Vec<_> = shards.map(|shard| (shard, weights[shard].max(1))).collect();
        shards.sort_by_key(|(shard, weight)| (Reverse(*weight), *shard));
        let mut spread = Spread { shards, loads: vec![0; roles.len()], targets: &mut targets };
        spread.give_out(&takers);
        while spread.even_out(&ready).is_some() {}
    }
    targets
}

struct Spread<'a> {
    /// Each with its weight, the heaviest first.
    shards: Vec<(usize, usize)>,
    loads: Vec<usize>,
    targets: &'a mut [Option<usize>],
}

impl Spread<'_> {
    fn give_out(&mut self, takers: &[usize]) {
        for &(shard, weight) in &self.shards {
            self.targets[shard].inspect(|owner| self.loads[*owner] += weight);
        }
        for &(shard, weight) in &self.shards {
            if self.targets[shard].is_none() {
                self.targets[shard] = takers.iter().copied().min_by_key(|taker| self.loads[*taker]);
                self.targets[shard].inspect(|owner| self.loads[*owner] += weight);
            }
        }
    }

    /// Moves one shard to the least loaded replica, if that is worth it. Loads within a tenth of a share
    /// of each other count as even, or each new key would move a shard.
    fn even_out(&mut self, among: &[usize]) -> Option<()> {
        let to = among.iter().copied().min_by_key(|replica| self.loads[*replica])?;
        let share = among.iter().map(|replica| self.loads[*replica]).sum::<usize>() / among.len();
        let mut givers = among.to_vec();
        givers.sort_by_key(|giver| Reverse(self.loads[*giver]));
        let (from, (shard, weight)) = givers.into_iter().find_map(|from| {
            let gap = Some(self.loads[from] - self.loads[to]).filter(|gap| *gap > share / 10)?;
            let mut own = self
                .shards
                .iter()
                .filter(|(shard, weight)| self.targets[*shard] == Some(from) && *weight < gap);
            // Not so heavy that the giver falls below its share, or something would have to come back.
            let spare = self.loads[from].saturating_sub(share).min(gap / 2);
            Some((from, *own.clone().find(|candidate| candidate.1 <= spare).or(own.next_back())?))
        })?;
        self.targets[shard] = Some(to);
        self.loads[from] -= weight;
        self.loads[to] += weight;
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::shards::SHARDS;

    fn weights() -> impl Strategy<Value = Vec<usize>> {
        prop::collection::vec(0..SHARDS, 100..1000).prop_map(|keys| {
            let mut weights = vec![0; SHARDS];
            for shard in keys {
                weights[shard] += 1;
            }
            weights
        })
    }

    fn moved(before: &[Option<usize>], after: &[Option<usize>], weights: &[usize]) -> usize {
        (0..SHARDS).filter(|shard| before[*shard] != after[*shard]).map(|shard| weights[shard]).sum()
    }

    #[test]
    fn one_that_waits_keeps_its_shards_and_takes_others_only_if_none_is_ready() {
        let (owners, weights) = ([Some(0), Some(0), Some(0), None], [1; 4]);
        assert_eq!(targets(&owners, &[Role::Waiting, Role::Ready], &weights), [0, 0, 0, 1].map(Some));
        assert_eq!(targets(&owners, &[Role::Ready, Role::Waiting], &weights), [Some(0); 4]);
        assert_eq!(targets(&owners, &[Role::Leaving, Role::Waiting], &weights), [Some(1); 4]);
        assert_eq!(targets(&owners, &[Role::Leaving], &weights), [None; 4]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn as_replicas_come_and_go_the_spread_is_even_and_steady_and_little_moves(
            weights in weights(),
            changes in prop::collection::vec(1..6_usize, 1..10),
        ) {
            let (total, mut roles) = (weights.iter().sum::<usize>(), vec![Role::Leaving; 6]);
            roles[0] = Role::Ready;
            let mut owners = targets(&[None; SHARDS], &roles, &weights);
            let load = |owners: &[Option<usize>], of| (0..SHARDS).filter(|shard| owners[*shard] == Some(of)).map(|shard| weights[shard]).sum::<usize>();
            for replica in changes {
                roles[replica] = if roles[replica] == Role::Ready { Role::Leaving } else { Role::Ready };
                let (next, count) = (targets(&owners, &roles, &weights), roles.iter().filter(|role| **role == Role::Ready).count());
                prop_assert!(next.iter().all(|owner| owner.is_some_and(|replica| roles[replica] == Role::Ready)));
                prop_assert!((0..6).all(|replica| load(&next, replica) * count * 10 <= total * 12));
                prop_assert_eq!(&targets(&next, &roles, &weights), &next);
                let needed = load(&owners, replica) + load(&next, replica);
                prop_assert!(moved(&owners, &next, &weights) <= needed + total / 20);
                owners = next;
            }
        }
    }
}
