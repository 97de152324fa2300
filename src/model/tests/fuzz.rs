use jiff::Timestamp;

use crate::base::testing::{fuzz, parse};
use crate::lang::percent_encode;
use crate::model::failure::ErrorPattern;
use crate::model::param::WholeMatch;
use crate::model::schedule::{Schedule, Zone};
use crate::model::sops::AgeKey;
use crate::model::token::Token;
use crate::model::{Delay, EventTypes, Name, Person, RateLimit, TreeName, WorkflowName};

#[test]
fn names() {
    fuzz(4000, &["a.b_C-1", "team/deploy", "root", "..."], |text| {
        let name = parse::<Name>(text).inspect(|name| assert_eq!(percent_encode(name), text));
        assert_eq!(parse::<TreeName>(text).as_deref(), name.as_deref());
        let Some(workflow) = parse::<WorkflowName>(text) else { return false };
        let url = url::Url::parse(&format!("http://h/{workflow}")).unwrap();
        assert!(url.path_segments().unwrap().eq(<[&str; 2]>::from(workflow.parts())));
        true
    });
}

#[test]
fn rates_delays_and_error_patterns() {
    fuzz(2000, &["5/s", " 100 / m", "4294967295/h"], |text| {
        parse::<RateLimit>(text)
            .inspect(|rate| assert!(rate.count > 0 && rate.to_string().parse() == Ok(*rate)))
            .is_some()
    });
    fuzz(1000, &["90s", "{{ input.a }}m", "{{$.a}}"], |text| parse::<Delay>(text).is_some());
    fuzz(1000, &["all", "timeout", "404", "599"], |text| {
        parse::<ErrorPattern>(text).inspect(|pattern| assert_eq!(pattern.to_string().parse(), Ok(*pattern))).is_some()
    });
}

#[test]
fn people() {
    fuzz(4000, &["slack: U012", "Lead@Example.com", "lead", "a:b"], |text| {
        Person::read(text).inspect(|it| assert_eq!(Person::read(&it.to_string()).as_ref(), Some(it))).is_some()
    });
}

#[test]
fn tokens() {
    let samples = ["t", "r", "c"].map(|kind| format!("hw{kind}_0019c2f4a7b3d0e1{}", "0123456789abcdeF".repeat(2)));
    fuzz(4000, &samples, |text| {
        parse::<Token>(text).inspect(|token| assert_eq!(token.to_string(), text.to_lowercase())).is_some()
    });
}

#[test]
fn event_patterns() {
    let types = |patterns: &[&str]| EventTypes::from_iter(patterns.iter().map(|it| it.to_string()));
    let other = types(&["order.*", "push"]);
    fuzz(4000, &["order.created", "order.*", "o*", "push", "*"], |text| {
        let (own, sample) = (types(&[text]), text.strip_suffix('*').unwrap_or(text));
        assert!(own.take(sample) && own.overlap(&other) == other.overlap(&own));
        assert_eq!(own.overlap(&other), other.take(sample) || own.take("order.") || own.take("push"));
        assert!(own.beyond(&other).count() > 0 || other.take(sample));
        own.overlap(&other)
    });
}

#[test]
fn patterns_of_parameters() {
    fuzz(300, &["[a-z]+|x", "(?i)v1(,[0-9]{2})?", "(?x) a # b\n"], |text| parse::<WholeMatch>(text).is_some());
}

#[test]
fn schedules() {
    let samples = [
        "*/5 9-17 * * MON-FRI",
        "0 30 2 1,15 JAN-JUN 5-0",
        "0/20 0 L * ?",
        "1 2 * * 1/2,5#3",
        "@daily",
        "0 0 15W * 5L",
    ];
    let (zone, start): (Zone, Timestamp) = ("Europe/Berlin".parse().unwrap(), "2030-03-30T12:00:00Z".parse().unwrap());
    fuzz(4000, &samples, |text| {
        let Some(schedule) = parse::<Schedule>(text) else { return false };
        let (normal, next) = (schedule.to_string().parse::<Schedule>().unwrap(), schedule.next_after(&zone, start));
        assert_eq!((normal.next_after(&zone, start), normal.flaws()), (next, schedule.flaws()));
        assert!(next.is_none_or(|next| schedule.latest_between(&zone, start, next) == Some(next)));
        true
    });
}

#[test]
fn zones() {
    fuzz(30, &["UTC", "+09:00", "-0330", "Asia/Tokyo"], |text| parse::<Zone>(text).is_some());
}

#[test]
fn age_keys() {
    let file = include_str!("../../../fixtures/sops/key.txt");
    let key = file.trim_end().rsplit('-').next().unwrap();
    fuzz(500, &[file], |text| match text.parse::<AgeKey>() {
        Ok(_) => {
            assert!(text.contains(key));
            true
        }
        Err(problem) => {
            assert!(!problem.contains(&key[..8]) && !problem.contains(&key[key.len() - 8..]), "{problem}");
            false
        }
    });
}
