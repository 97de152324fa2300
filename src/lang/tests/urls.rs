use serde_json::{Value, json};

use super::{name_or_default, refuses, with_payload};
use crate::lang::UrlTemplate;

fn address(template: &str, value: Value) -> Result<String, String> {
    let template: UrlTemplate = template.parse().unwrap();
    let filled = with_payload(&json!({"v": value}).to_string(), |scope| template.fill(scope))?;
    filled.reveal(name_or_default).map(String::from)
}

#[test]
fn a_value_is_percent_encoded() {
    let cases = [
        ("http://h/a/{{$.v}}/b", json!("x/../y?z#@ ü"), "http://h/a/x%2F..%2Fy%3Fz%23%40%20%C3%BC/b"),
        ("http://h?q={{$.v}}&r=1", json!("a&b=c"), "http://h/?q=a%26b%3Dc&r=1"),
        ("http://h/a{{$.v}}?q={{$.v}}&to=/{{$.v}}", json!(""), "http://h/a?q=&to=/"),
        ("http://h/?q={{$.v}}", json!(".."), "http://h/?q=.."),
        ("http://h/{{$.v}}.json", json!(".."), "http://h/...json"),
        ("http://h/{{$.v}}", json!("%2e%2e"), "http://h/%252e%252e"),
        ("https://h:8443/{{$.v}}", json!(12), "https://h:8443/12"),
        ("${BASE:-https://h/api}/{{$.v}}", json!(true), "https://h/api/true"),
    ];
    for (template, value, expected) in cases {
        assert_eq!(address(template, value).as_deref(), Ok(expected));
    }
}

#[test]
fn a_value_that_is_missing_or_would_move_the_request_is_an_error() {
    let cases = [
        ("http://h/{{$.absent}}", json!(1), "needs $.absent, which is missing"),
        ("http://h/{{$.v}}", json!(null), "missing"),
        ("http://h/{{$.v[*]}}", json!([]), "missing"),
        ("http://h/users/{{$.v}}", json!(""), "$.v is empty"),
        ("http://h/users/{{$.v}}/keys", json!(""), "$.v is empty"),
        ("http://h/users/{{$.v}}{{$.v}}?all=1", json!(""), "$.v is empty"),
        ("http://h/a/{{$.v}}/b", json!(".."), "whole segment"),
        ("http://h/a/{{$.v}}?q", json!("."), "whole segment"),
        ("http://h/a/.{{$.v}}", json!("."), "whole segment"),
        ("http://h/a\\{{$.v}}", json!(".."), "whole segment"),
        ("${BASE:-http:/}/{{$.v}}", json!("other.example"), "not valid"),
        ("http://${HOST:-}/{{$.v}}", json!("other.example"), "not valid"),
        ("http://h/{{$.v}}", json!("x".repeat(70_000)), "longer than 65000 bytes"),
    ];
    for (template, value, expected) in cases {
        let outcome = address(template, value);
        assert!(outcome.as_ref().is_err_and(|message| message.contains(expected)), "{template}: {outcome:?}");
    }
}

#[test]
fn no_placeholder_can_choose_the_host() {
    let templates = [
        "http://{{$.v}}/a",
        "http://h{{$.v}}",
        "http://h:{{$.v}}/",
        "http://{{$.v}}@h/",
        "http:///{{$.v}}",
        "http://\\/{{$.v}}",
        "http:/{{$.v}}",
        "${BASE}{{$.v}}",
    ];
    refuses(str::parse::<UrlTemplate>, &templates.map(|template| (template, "could choose where the request goes")));
}

#[test]
fn a_bad_address_is_refused() {
    let cases = [
        ("example.com/a", "start it with http://"),
        ("users/{{$.v}}", "or with / for a path under a connection"),
        ("localhost:3000/a", "start it with http://"),
        ("$BACKEND/a", "with the braces"),
        ("file:///etc/hosts", "not an HTTP address"),
        ("http://h:99999/", "invalid port"),
        ("http://", "empty host"),
        ("http://h/a\nb", "line break"),
    ];
    refuses(str::parse::<UrlTemplate>, &cases);
}

#[test]
fn the_host_is_known_unless_a_secret_has_a_say_in_it() {
    let cases = [("https://H/${KEY}", Some("h:443")), ("${URL}", None), ("http://h:${PORT}/", None)];
    for (text, host) in cases {
        assert_eq!(text.parse::<UrlTemplate>().unwrap().host(), host);
    }
}

#[test]
fn a_secret_arrives_whole_wherever_it_stands() {
    let cases = [
        ("http://u:${P:-a#b/c%41?d@e}@h/", "http://u:a%23b%2Fc%2541%3Fd%40e@h/"),
        ("http://${BOTH:-u:a/b}@h/{{$.v}}", "http://u:a%2Fb@h/1"),
        ("http://h/?key=${K:-a+b&c#d}&v={{$.v}}", "http://h/?key=a%2Bb%26c%23d&v=1"),
        ("http://h/${PATH:-a/b}", "http://h/a/b"),
        ("${URL:-http://u:p%40@h/a?b=c&d=e}", "http://u:p%40@h/a?b=c&d=e"),
    ];
    for (template, expected) in cases {
        assert_eq!(address(template, json!(1)).as_deref(), Ok(expected));
    }
}

#[test]
fn an_empty_secret_is_no_segment_unless_that_is_its_default() {
    let reveal = |text: &str| {
        let template: UrlTemplate = text.parse().unwrap();
        with_payload("{}", |scope| template.fill(scope))?.reveal(|_| Ok(String::new()))
    };
    assert!(reveal("http://h/hooks/${ID}").unwrap_err().contains("the secret ID is empty"));
    assert_eq!(reveal("http://h/hooks/${ID:-}").unwrap().path(), "/hooks/");
}
