mod fuzz;

use rand::SeedableRng;
use serde_json::json;

use super::*;
use crate::base::{Duration, Id, Ids, Json, Time};
use crate::lang::{Budget, Event, EventScope};

#[test]
fn a_duration_is_seconds_or_has_a_unit() {
    let cases = [
        ("250ms", 250, "250ms"),
        ("30", 30_000, "30s"),
        ("0.5", 500, "500ms"),
        ("120s", 120_000, "2m"),
        ("1.5 h", 5_400_000, "90m"),
        ("7d", 604_800_000, "7d"),
        ("0", 0, "0s"),
        ("1h30m", 5_400_000, "90m"),
        ("1d 12h", 129_600_000, "36h"),
        ("1m0.5s", 60_500, "60500ms"),
        ("1d1h1m1s1ms", 90_061_001, "90061001ms"),
    ];
    for (text, millis, normal) in cases {
        let duration: Duration = text.parse().unwrap();
        assert_eq!((duration.as_millis(), &*duration.to_string()), (millis, normal));
    }
    for text in ["", "-1", "5 minutes", "1h30", "30m1h", "1m30m", "1hm", "h", "1h-5m", "5M", "1e3", "1.2.3", "inf"] {
        assert!(text.parse::<Duration>().unwrap_err().contains("write a number of seconds"), "{text}");
    }
    assert!("9".repeat(400).parse::<Duration>().unwrap_err().contains("at most 36500d"));
}

#[test]
fn a_duration_in_json_is_a_number_or_a_string() {
    for (json, millis) in [("90", 90_000), ("1.50", 1500), (r#""90""#, 90_000), (r#""1h30m""#, 5_400_000)] {
        assert_eq!(serde_json::from_str::<Duration>(json).unwrap(), Duration::millis(millis));
    }
    for json in ["-1", "true", "[1]"] {
        assert!(serde_json::from_str::<Duration>(json).unwrap_err().to_string().contains("not a duration"), "{json}");
    }
}

#[test]
fn a_time_is_read_and_shown_up_to_the_end_of_9999() {
    for (text, millis, shown) in [
        ("1970-01-01T01:00:00.25+01:00", 250, "1970-01-01T00:00:00.25Z"),
        ("0001-01-01T00:00:00Z", -62_135_596_800_000, "0001-01-01T00:00:00Z"),
        ("9999-12-31T23:59:59Z", 253_402_300_799_000, "9999-12-31T23:59:59Z"),
        ("9999-12-31T23:59:59-05:00", 253_402_300_799_999, "9999-12-31T23:59:59.999Z"),
    ] {
        assert_eq!((text.parse(), &*Time(millis).to_string()), (Ok(Time(millis)), shown));
    }
    assert_eq!(Time(i64::MAX).to_string().parse(), Ok(Time::LAST));
    assert!(["2030-01-01", "2030-01-01T12:00:00", "soon"].iter().all(|text| text.parse::<Time>().is_err()));
}

#[test]
fn a_name_is_safe_in_a_permission_and_a_url() {
    for text in ["a", "Build_2-x.y", "007", &"n".repeat(128)] {
        assert_eq!(&*text.parse::<Name>().unwrap(), text);
    }
    for text in ["", ".", "..", "a b", "a:b", "a/b", "*", "größe", &"n".repeat(129)] {
        assert!(text.parse::<Name>().is_err(), "{text}");
    }
    assert_eq!("ship".parse::<WorkflowName>().unwrap().parts(), ("default", "ship"));
    assert!("a/b/c".parse::<WorkflowName>().is_err());
}

#[test]
fn ids_grow_when_the_clock_stands_or_goes_back() {
    let (mut ids, mut random) = (Ids::after(Id::default()), rand::rngs::StdRng::seed_from_u64(1));
    let [first, second, third] = [5000, 5000, 1000].map(|now| {
        ids.catch_up(Time(now), &mut random);
        ids.take()
    });
    assert_eq!((second, third), (first.plus(1), first.plus(2)));
    assert!(Id::with_prefix(&first.to_string()[..10]).unwrap().contains(&first));
    assert_eq!(first.to_string().parse(), Ok(first));
    assert!(["", "xyz", "+1", "00000000000000000"].iter().all(|prefix| Id::with_prefix(prefix).is_none()));
}

#[test]
fn a_retry_waits_longer_each_time_up_to_its_bound() {
    let retry: Retry =
        serde_json::from_value(json!({"max": 99, "max_interval": "1m", "errors": ["5xx", "409"]})).unwrap();
    let cases = [
        (503, 1, None, 0.0, Some(10)),
        (503, 1, None, 1.0, Some(12)),
        (503, 3, None, 0.0, Some(40)),
        (409, 98, None, 0.0, Some(60)),
        (503, 1, Some(1), 0.0, Some(10)),
        (503, 1, Some(45), 0.0, Some(45)),
        (503, 1, Some(999), 0.0, Some(60)),
        (503, 99, None, 0.0, None),
        (404, 1, None, 0.0, None),
    ];
    for (status, attempt, asked, jitter, seconds) in cases {
        let delay = retry.delay(&Failure::status(status, String::new()), attempt, asked.map(Duration::seconds), jitter);
        assert_eq!(delay, seconds.map(Duration::seconds), "{status}, attempt {attempt}");
    }
    assert_eq!(Retry::default().delay(&Failure::data("unfit"), 1, None, 0.0), None);
}

#[test]
fn an_event_must_fit_a_pattern_and_the_filter() {
    let cases = [
        (json!({}), "anything", true),
        (json!({"events": []}), "anything", true),
        (json!({"events": "*"}), "anything", true),
        (json!({"events": ["a", "order.paid"]}), "order.paid", true),
        (json!({"events": "order"}), "order.paid", false),
        (json!({"events": "order.*"}), "order.item.added", true),
        (json!({"events": "order.*"}), "orders.paid", false),
        (json!({"events": "order.*"}), "order", false),
        (json!({"events": "orders/*"}), "orders/create", true),
        (json!({"events": "orders/*"}), "orders.create", false),
        (json!({"filter": "$.total > 5"}), "anything", true),
        (json!({"filter": "$$.event.type == other"}), "anything", false),
    ];
    for (mut fields, event, expected) in cases {
        fields["steps"] = json!([]);
        let workflow = serde_json::from_value::<WorkflowForm>(fields.clone()).unwrap().lower().unwrap();
        let (payload, budget) = (&json!({"total": 6}).into(), &Budget::unlimited());
        assert_eq!(
            workflow.accepts(&EventScope {
                event: Event { r#type: Some(event), ..Event::default() },
                ..EventScope::of(payload, budget)
            }),
            Ok(expected),
            "{fields} {event}"
        );
    }
}

#[test]
fn an_input_that_does_not_fit_names_the_parameter() {
    let cases = [
        (json!({"name": "p"}), json!({"p": "x"}), None),
        (json!({"name": "p"}), json!({"p": 1}), Some(r#"the parameter "p" must be of type string"#)),
        (json!({"name": "p"}), json!({"p": null}), Some(r#"the required parameter "p" is missing"#)),
        (json!({"name": "p"}), json!([1]), Some(r#"the required parameter "p" is missing"#)),
        (json!({"name": "p", "required": false}), json!({}), None),
        (json!({"name": "p", "type": "integer"}), json!({"p": 2.0}), None),
        (
            json!({"name": "p", "type": "integer"}),
            json!({"p": 2.5}),
            Some(r#"the parameter "p" must be of type integer"#),
        ),
    ];
    for (param, input, expected) in cases {
        let all: [Param; 1] = [serde_json::from_value(param).unwrap()];
        let check = |input| Params { all: &all, noun: "parameter" }.check(&Json::of(&input), &Budget::unlimited());
        assert_eq!(check(input).err().as_deref(), expected);
        assert_eq!(check(json!({"p": all[0].sample()})), Ok(()));
    }
}

#[test]
fn a_long_chain_of_children_leaves_room_for_the_cause() {
    let through = |children: &[&str]| {
        let names = children.iter().map(|name| format!("lib/{name}").parse().unwrap());
        names.fold(Failure::data("no disk"), |failure, name| failure.of_child(&name)).message
    };
    assert_eq!(through(&["a", "b", "a", "b"]), "lib/b failed: lib/a failed: no disk");
    assert_eq!(through(&["a", "b", "c", "d", "e"]), "lib/c failed: lib/b failed: lib/a failed: no disk");
}
