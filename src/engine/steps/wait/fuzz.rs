use super::parse;
use crate::base::testing::fuzz;
use crate::base::{Duration, Time};

#[test]
fn times_to_wait_for() {
    let samples = ["2030-01-31T12:00:00.0001+01:00", "2030-03-31T02:30[Europe/Berlin]", "9999-12-31", "1893456000.5"];
    fuzz(4000, &samples, |text| {
        let time = parse(text).inspect(|time| assert!(*time <= Time::LAST));
        if let Ok(rounded_down) = text.parse::<Time>() {
            assert!((rounded_down..=rounded_down + Duration::millis(1)).contains(&time.unwrap()));
        }
        time.is_some()
    });
}
