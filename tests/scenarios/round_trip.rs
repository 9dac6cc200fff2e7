//! Any flow, encoded with any options, comes back as it ran.

use crate::support::*;
use etm2parquet_testkit::random::Random;
use etm2parquet_testkit::random_flow::{REGIONS, Walk, random_blocks, random_unit, region_code};
use etm2parquet_testkit::tracer::Tracer;

const SEEDS: u64 = 100;

#[test]
fn random_flows_come_back_exactly() {
    for seed in 0..SEEDS {
        let mut random = Random(seed);
        let unit = random_unit(&mut random);
        let aarch64 = matches!(unit.protocol, Protocol::Etm4 | Protocol::Ete) && random.percent(70);
        let scenario = Scenario::on([unit]).setup(|setup| {
            (setup.pipe, setup.per_thread) = (random.percent(20), random.percent(30));
            setup.compression = random.percent(20).then_some(Compression::Unpadded);
        });
        let mut scenario = if aarch64 {
            scenario
        } else {
            scenario.aarch32()
        };
        let blocks = random_blocks(&mut random, aarch64);
        for (address, code) in (0..REGIONS).flat_map(|it| region_code(&blocks, it, aarch64)) {
            scenario = scenario.code(address, code);
        }

        let mut walk = Walk::new(random, &blocks);
        for _fragment in 0..=walk.random.below(5) {
            let mut tracer = Tracer::new(
                unit,
                Context {
                    aarch64,
                    ..Context::user(PID)
                },
            );
            for _ in 0..=walk.random.below(8) {
                walk.stretch(&mut tracer);
            }
            walk.ticks += 1000;
            scenario = scenario
                .raw(&tracer.drain())
                .at(walk.ticks - 500)
                .end_fragment();
        }

        let output = scenario.convert();
        assert_eq!(
            output.gaps("reason ip detail"),
            NONE,
            "seed {seed}: {unit:?}"
        );
        let rows: Vec<_> = output
            .flow()
            .iter()
            .map(|row| without_handler(row))
            .collect();
        for (seq, (row, expected)) in rows.iter().zip(&walk.rows).enumerate() {
            assert_eq!(row, expected, "seed {seed}, row {seq}: {unit:?}");
        }
        assert_eq!(rows.len(), walk.rows.len(), "seed {seed}: {unit:?}");
    }
}

/// Only ETMv3 and PTM give the address of a handler that is not traced.
pub fn without_handler(row: &str) -> String {
    match row.split(' ').collect::<Vec<_>>()[..] {
        [kind @ ("syscall" | "interrupt"), from, _, count] => format!("{kind} {from} {count}"),
        _ => row.into(),
    }
}
