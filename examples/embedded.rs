//! Weir as a library: a decision, a lease and a load report, with no server.

use weir::{Call, Descriptor, Engine, Load, Policy};

const POLICY: &str = "
domain: shop
controllers:
  - {name: database, signal: utilization, target: 0.8, min_rate: 10, max_rate: 500}
descriptors:
  - key: user
    rate_limit: {algorithm: token_bucket, limit: 2, window: 1m, controller: database}
  - key: job
    rate_limit: {algorithm: concurrency, limit: 1}
";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let engine = Engine::new(Policy::parse(POLICY)?);

    let visit = Call::new("shop").descriptor(Descriptor::new("user", "ann"));
    for expected in [true, true, false] {
        let decision = engine.decide(&visit)?;
        println!("admitted: {}, retry after: {:?}", decision.admitted, decision.retry_after);
        assert_eq!(decision.admitted, expected);
    }

    let export = Call::new("shop").descriptor(Descriptor::new("job", "export"));
    let lease = engine.decide(&export)?.lease.ok_or("the first export gets a lease")?;
    assert!(!engine.decide(&export)?.admitted, "a second export must wait for the first");
    engine.release(lease);
    assert!(engine.decide(&export)?.admitted);

    // In a real program, report each second, and call `tick` again after the time that it returns.
    let load = Load { utilization: Some(0.95), ..Load::default() };
    println!("the rate is {} a second", engine.report("shop", "database", "db-1", &load)?);
    engine.tick();
    Ok(())
}
