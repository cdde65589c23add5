use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

#[test]
fn an_empty_category_blocks_nothing() {
    let mut builder = Builder::new(1);
    builder.after(0, "nobody");
    assert_eq!(builder.build().unwrap().walk().1, [0]);
}

#[test]
fn a_category_is_complete_when_all_its_providers_are() {
    let mut builder = Builder::new(3);
    builder.provides(0, "both");
    builder.provides(1, "both");
    builder.after(2, "both");
    let order = builder.build().unwrap();
    let (mut walk, first) = order.walk();
    assert_eq!(first, [0, 1]);
    assert!(walk.complete(0).is_empty());
    assert_eq!(walk.complete(1), [2]);
    assert_eq!(order.predecessors(2), [0, 1]);
    assert_eq!(order.reversed().sorted(), [2, 0, 1]);
}

#[test]
fn each_cycle_is_reported_with_its_path() {
    let mut builder = Builder::new(6);
    builder.follows(0, 2);
    builder.follows(2, 1);
    builder.after(1, "first");
    builder.provides(0, "first");
    builder.follows(3, 0);
    builder.follows(4, 4);
    assert_eq!(builder.build().unwrap_err(), [Cycle(vec![0, 2, 1]), Cycle(vec![4])]);
}

#[test]
fn a_long_cycle_does_not_overflow_the_stack() {
    let mut builder = Builder::<()>::new(100_000);
    (0..100_000).for_each(|node| builder.follows(node, (node + 1) % 100_000));
    assert_eq!(builder.build().unwrap_err()[0].0.len(), 100_000);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn the_result_is_a_true_order_or_a_true_cycle(
        provides in prop::collection::vec((0..12usize, 0..8u8), 0..14),
        after in prop::collection::vec((0..12usize, 0..8u8), 0..14),
    ) {
        let mut builder = Builder::new(12);
        provides.iter().for_each(|&(node, category)| builder.provides(node, category));
        after.iter().for_each(|&(node, category)| builder.after(node, category));
        let waits = |node, earlier| after.iter().any(|&(n, category)| n == node && provides.contains(&(earlier, category)));
        match builder.build() {
            Ok(order) => {
                let sorted = order.sorted();
                prop_assert_eq!(sorted.len(), 12);
                for (place, &node) in sorted.iter().enumerate() {
                    prop_assert!(sorted[place..].iter().all(|&later| !waits(node, later)));
                }
            }
            Err(cycles) => {
                prop_assert!(!cycles.is_empty());
                for Cycle(path) in cycles {
                    prop_assert!((0..path.len()).all(|i| waits(path[i], path[(i + 1) % path.len()])));
                }
            }
        }
    }
}
