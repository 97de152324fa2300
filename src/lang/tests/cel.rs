use super::*;
use crate::lang::{Expr, Template, UrlTemplate};

const INPUT: &str = r#"{"name": "Zoë", "n": 7, "price": 1.10, "none": null, "tags": ["b", "a", "b"], "odd-key": 1,
    "big": 123456789012345678901234567890, "bigger": 123456789012345678901234567891, "fine": 0.12345678901234567890123,
    "high": 18446744073709551615, "round": 100000000000000000000, "user": {"z": 1, "a": 2, "m": {"y": 1, "x": 2}},
    "lines": [{"sku": "x", "qty": 2, "price": 1.5}, {"sku": "y", "qty": 1, "price": 10}], "script": "{{ input.n }}"}"#;

fn eval(source: &str) -> Result<String, String> {
    let (expr, budget) = (source.parse::<Expr>()?, Budget::new(100_000_000, 1 << 20));
    with_budget(INPUT, &budget, |scope| Ok(expr.to_json(scope)?.node().to_string()))
}

/// Each line is an expression, `=>`, and its JSON.
#[track_caller]
fn gives(table: &str) {
    for (source, expected) in table.trim().lines().map(|line| line.rsplit_once("=>").unwrap()) {
        assert_eq!(eval(source).as_deref(), Ok(expected.trim()), "{source}");
    }
}

fn render(template: &str) -> Result<String, String> {
    with_payload(INPUT, |scope| Ok(template.parse::<Template>()?.render(scope)?.node().to_string()))
}

#[test]
fn operators_and_selections() {
    gives(
        r#"
        1 + 2 * 3 - -4 % 3 => 8
        input.n > 5 && !(input.name == 'x') ? 'yes' : 'no' => "yes"
        [input['odd-key'], input.`odd-key`, input.lines[1].sku, input.user.m.x] => [1,1,"y",2]
        ['a' in input.tags, 'q' in input.user, has(input.none), has(input.nope), has(input.none.a)] => [true,false,true,false,false]
        [input.?nope.orValue(1), input.?none.?a.orValue(2), input.tags[?9].orValue(3), input.?user.a.value()] => [1,2,3,2]
        {'a': input.?nope, ?'b': input.?nope, ?'c': input.?n} => {"a":null,"c":7}
        [event.type, event.source, string(now)] => ["order.created","shop","2030-01-02T03:04:05Z"]
        input.nope > 1 || true => true
        [{'a': [1]} == {'a': [1.0]}, input.user.m == {'x': 2, 'y': 1}, input.none == null, 1 == '2'] => [true,true,true,false]
        "#,
    );
}

#[test]
fn numbers_mix_and_keep_their_digits() {
    gives(
        r#"
        [7 / 2, 7 / 2.0, input.n + 0.5, input.price * 2, 2 * 1.5, 1 + 1u] => [3,3.5,7.5,2.2,3.0,2]
        [input.price, input.big, {'a': input.fine}.a] => [1.10,123456789012345678901234567890,0.12345678901234567890123]
        [true ? input.big : 0, input.?big.orValue(0)].distinct() => [123456789012345678901234567890]
        json.decode(json.encode([input.big, input.price])) => [123456789012345678901234567890,1.10]
        [input.big == input.bigger, input.big < input.bigger, input.big > 1, input.price == 1.1] => [false,true,true,true]
        [input.fine == 0.12345678901234567890123, math.isNaN(input.fine), math.greatest(input.big, input.bigger)] => [true,false,123456789012345678901234567891]
        [input.bigger, 1.5, input.big, input.fine, 1].sort() => [0.12345678901234567890123,1,1.5,123456789012345678901234567890,123456789012345678901234567891]
        [9007199254740993 == 9007199254740992.0, 9007199254740993 > 9007199254740992.0] => [false,true]
        [input.high - 1, input.round / 1e19, double(input.fine) < 1] => [18446744073709551614,10.0,true]
        [string(input.big), string(2.0), int(-2.9), int('12'), double('1e3')] => ["123456789012345678901234567890","2",-2,12,1000.0]
        [math.round(2.5), math.ceil(3), math.greatest([1, 2.5]), math.least(3, -1), math.abs(-2)] => [3.0,3,2.5,-1,2]
        "#,
    );
    let unfit = "fits neither 64 bits nor a double";
    refuses(
        eval,
        &[
            ("input.big + 1", unfit),
            ("input.fine * 2", unfit),
            ("[input.big].sum()", unfit),
            ("int(input.big)", unfit),
            ("json.decode('1e999') + 1", unfit),
            ("json.decode('1e-999') + 1", unfit),
            ("9223372036854775807 + 1", "does not fit 64 bits"),
            ("input.n / 0", "divides by zero"),
            ("0.0 / 0.0", "JSON has no NaN"),
        ],
    );
}

#[test]
fn lists_maps_and_strings() {
    gives(
        r#"
        input.lines.map(l, l.qty * l.price).sum() => 13.0
        [[].sum(), [duration('1m'), duration('1s')].sum()] => [0,61]
        input.lines.filter(l, l.price > 2).map(l, l.sku).join(', ') => "y"
        [input.tags.distinct(), input.tags.sort(), input.lines.sortBy(l, -l.price).map(l, l.sku)] => [["b","a"],["a","b","b"],["y","x"]]
        [[1, 1.0, 1u, [2], [2.0], '1'].distinct(), [[1], [[2]], 3].flatten(), lists.range(4).slice(1, 3)] => [[1,[2],"1"],[1,[2],3],[1,2]]
        [input.tags.first(), input.tags.last(), [].last()] => ["b","b",null]
        input.user.merge({'a': 0, 'b': 1}) => {"a":0,"b":1,"m":{"y":1,"x":2},"z":1}
        [input.tags.transformList(i, t, t + string(i)), input.user.m.transformMap(k, v, v * 2)] => [["b0","a1","b2"],{"x":4,"y":2}]
        [size(input.name), input.name.charAt(2), input.name.substring(1), input.name.reverse()] => [3,"ë","oë","ëoZ"]
        ['a,b,c'.split(',', 2), 'aXbX'.replace('X', '-', 1), ' a '.trim().upperAscii(), 'ëab'.indexOf('b')] => [["a","b,c"],"a-bX","A",2]
        ['v12'.matches(r'^v\d+$'), 'v١'.matches(r'^v\d+$'), 'a_'.matches(r'^[\w]+\b'), 'b'.matches(input.tags[0])] => [true,false,true,true]
        '%s: %.2f, %d%%'.format([input.tags, input.price, 5]) => "[b, a, b]: 1.10, 5%"
        [base64.encode('hi'), string(base64.decode('aG\nk')), b'hi'] => ["aGk=","hi","aGk="]
        sha256('abc') => "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
        "#,
    );
}

#[test]
fn maps_iterate_in_the_order_of_their_keys() {
    gives(
        r#"
        [input.user.map(k, k), {'b': 1, 'a': 2}.filter(k, true), json.decode('{"b": 1, "a": 2}').map(k, k)] => [["a","m","z"],["a","b"],["a","b"]]
        json.encode({'b': 1, 'a': 2}) => "{\"a\":2,\"b\":1}"
        "#,
    );
}

#[test]
fn times() {
    gives(
        r#"
        [now + duration('1.5d'), now - timestamp('2030-01-02T04:04:04.5+01:00'), duration('-1h30m')] => ["2030-01-03T15:04:05Z",0.5,-5400]
        [timestamp(0), timestamp(1.25), timestamp('2030-01-02')] => ["1970-01-01T00:00:00Z","1970-01-01T00:00:01.25Z","2030-01-02T00:00:00Z"]
        timestamp('Wed, 02 Jan 2030 03:04:05 GMT') == now => true
        [now.format('%F %H:%M'), now.format('%a %H:%M %Z', 'America/New_York')] => ["2030-01-02 03:04","Tue 22:04 EST"]
        [now.getDayOfWeek(), now.getHours('+09:00'), now.getMonth(), int(now)] => [3,12,0,1893553445]
        [now - timestamp('0001-01-01T00:00:00Z') > duration('90d'), timestamp('9999-12-31T23:59:59Z') > now] => [true,true]
        "#,
    );
}

#[test]
fn nothing_is_silently_false() {
    refuses(
        eval,
        &[
            (
                "input.user.aa == 1",
                r#"`input.user.aa == 1`: `input.user` has no key "aa" (it has a, m, z); did you mean "a"?"#,
            ),
            ("input.tags[3]", "`input.tags` has no item 3; it has 3"),
            ("input.tags[-1]", "has no item -1"),
            ("input.none.a", "`input.none` is null, not a map"),
            ("input.name > 1", "a string and an int have no order"),
            ("input.name + 1", "+ does not take a string and an int"),
            ("input.n == '7.0'", "a string never equals an int; convert it with double()"),
            ("!(input.n in ['6', '7'])", "a string never equals an int"),
            ("'true' != true", "convert it with bool()"),
            ("now == '2030-01-01'", "convert it with timestamp()"),
            ("input.tags.length", "size(…)"),
            ("input.?n == 7", "an optional never equals an int"),
            ("double('NaN') > 0.05", "NaN has no order"),
            ("[1, double('NaN')].sort()", "NaN has no order"),
            ("math.greatest(double('NaN'), 1)", "NaN has no order"),
            ("input.n && true", "`input.n` is an int, not true or false"),
            ("input.tags.filter(t, t)", "`t` is a string, not true or false"),
            ("input.lines.exists(l, l.nope)", "has no key"),
            ("[1].join()", "item 0 is an int"),
            ("{1: 1, '1': 2}", "the same in JSON"),
        ],
    );
    let holds = |source: &str| with_payload(INPUT, |scope| Expr::condition(source)?.holds(scope));
    refuses(holds, &[("input.n", "it is an int, and a condition must be true or false"), ("input.none", "it is null")]);
}

#[test]
fn an_error_shows_no_value() {
    for source in ["int(input.name)", "double(input.name)", "timestamp(input.name)", "'a'.matches(input.name + '(')"] {
        assert!(!eval(source).unwrap_err().contains("Zoë"), "{source}");
    }
}

#[test]
fn mistakes_are_named_and_placed() {
    for (source, marked, message) in [
        ("input.a +", "", "ends where a value is expected"),
        ("input.a = 1", "=", "did you mean \"==\""),
        ("input.a and input.b", "and", "write &&"),
        ("not input.a", "not", "write !"),
        ("!$.draft", "$", "not $.draft"),
        ("inptu.a", "inptu", "did you mean \"input\""),
        ("input.a == premium", "premium", "'premium' for text"),
        ("input.tags.map(t, t) + [t]", "t", "unknown variable"),
        ("input.a.startswith('x')", "startswith", "did you mean \"startsWith\""),
        ("round(1.5)", "round", "write math.round(…)"),
        ("math.rond(1.5)", "math.rond", "did you mean \"math.round\""),
        ("split('a', ',')", "split", "is a method"),
        ("size()", "size", "takes 1 argument, not 0"),
        ("has(input)", "has", "takes one field"),
        ("input.map(1, 2)", "map", "map(x, EXPRESSION)"),
        ("steps.my-step.id", "my-step", "steps['my-step']"),
        ("response.headers.x-rate-limit", "x-rate-limit", "response.headers['x-rate-limit']"),
        ("'ü' + 'open", "'", "not closed"),
        ("input.a.matches('(')", "'('", "not valid"),
        ("duration('3 days')", "'3 days'", "not a duration"),
        ("now.getHours('Mars/Olympus')", "'Mars/Olympus'", "zone"),
        ("now - 90d", "9", "duration('90s')"),
        ("'${TOKEN}'", "${TOKEN}", "cannot stand in an expression"),
        ("{{ input.a }}", "{{", "leave out the braces"),
    ] {
        let flaw = Expr::flaw_in(source, &[]).unwrap_or_else(|| panic!("{source} is taken"));
        assert!(source[flaw.span.clone()] == *marked && flaw.message.contains(message), "{source}: {flaw:?}");
    }
    let nested = ["(".repeat(5000), "!".repeat(5000) + "true", "1+".repeat(5000) + "1", "[".repeat(5000)];
    assert!(nested.iter().all(|source| eval(source).unwrap_err().contains("100 levels deep")));
    assert_eq!(eval(&("false || ".repeat(1000) + "true")).as_deref(), Ok("true"));
    assert!(eval(&"1".repeat(20_000)).unwrap_err().contains("at most 16384 bytes"));
}

#[test]
fn no_operator_swallows_the_cost_limit() {
    let doubling = "['ab']".to_owned() + &".map(s, s + s)".repeat(40);
    let shared = "[[1]]".to_owned() + &".map(l, [l, l])".repeat(40);
    let runaways = [
        "lists.range(9223372036854775807).size() > 0".into(),
        "lists.range(3000).all(a, lists.range(3000).all(b, a >= 0))".into(),
        format!("size({doubling}) > 0"),
        format!("{shared} == {shared}"),
        format!("json.encode({shared}) != ''"),
        format!("size({shared}.flatten(99)) > 0"),
        format!("'%s'.format({shared}) != ''"),
        "lists.range(9000).map(i, 'aaaaaaaa').join().replace('', lists.range(9000).map(i, 'b').join()) != ''".into(),
        r"'a'.matches('(?i)' + lists.range(300).map(i, r'\p{Any}').join())".into(),
        "lists.range(9000).all(i, !'a'.matches('(b{99}){99}' + string(i)))".to_owned(),
    ];
    for runaway in runaways {
        for around in ["X || true", "!(X) && false", "[1, 2].exists(i, i == 2 || X)", "[1, 2].all(i, i == 1 && !(X))"] {
            let (expr, budget) =
                (around.replace('X', &runaway).parse::<Expr>().unwrap(), Budget::new(5_000_000, usize::MAX));
            let error = with_budget("{}", &budget, |scope| expr.holds(scope)).unwrap_err();
            assert!(error.contains("limits.max_expression_cost"), "{runaway}: {error}");
        }
    }
}

#[test]
fn a_placeholder_ends_at_the_braces_that_close_it() {
    for (template, expected) in [
        ("{{ {'a': {'b': 1}} }}", r#"{"a":{"b":1}}"#),
        ("{{ {'a': {'b': 1}}}}", r#"{"a":{"b":1}}"#),
        ("a {{ '}}' + \"{{\" }} b {{ '$${x}' }}", r#""a }}{{ b ${x}""#),
        (r#"{"a": {{ input["n"] }}, "b": "{{ input.n + 1 }}"}"#, r#"{"a":7,"b":"8"}"#),
        ("{{ 1 // it's one\n + 1 }}", "2"),
        ("{{ input.n }} items at {{ 2 * 1.5 }}", r#""7 items at 3""#),
        ("[prod] {{ input.tags }} {{ input.none }}", r#""[prod] [\"b\",\"a\",\"b\"] null""#),
        ("say {{ input.script }}", r#""say {{ input.n }}""#),
        ("{{ input.?nope }}", "null"),
        ("{{$.nope}}", "null"),
    ] {
        assert_eq!(render(template).as_deref(), Ok(expected), "{template}");
    }
    refuses(
        render,
        &[
            (
                "shop:{{$.tag}}",
                "$.tag is missing, so it has no text; for a default, write {{ input.?tag.orValue('') }}",
            ),
            ("shop:{{$['a b'][0]}}", "{{ input[?'a b'][?0].orValue('') }}"),
            (r#"{"a": "{{$.tag}}"}"#, "$.tag is missing"),
            ("shop:{{ input.?tag }}", "add .orValue('')"),
            ("{{ {'a': 1 }}", "not closed"),
            ("{{+input.n}}", "means nothing here"),
            (r#"[{"a": {{ input.n }}"#, "not valid JSON"),
        ],
    );
}

#[test]
fn a_plus_keeps_the_slashes_in_a_url() {
    let fill = |value: &str| {
        let template: UrlTemplate = "https://h/repos/{{+input.repo}}/x/{{ input.repo }}".parse()?;
        let filled = with_payload(&serde_json::json!({"repo": value}).to_string(), |scope| template.fill(scope))?;
        filled.reveal(name_or_default).map(String::from)
    };
    assert_eq!(fill("a b/c?#%2e\\").unwrap(), "https://h/repos/a%20b/c%3F%23%252e%5C/x/a%20b%2Fc%3F%23%252e%5C");
    refuses(fill, &["", "/a", "a/", "a//b", "a/../b", "./a", ".."].map(|value| (value, "empty, . or ..")));
    assert!("https://{{+input.host}}/".parse::<UrlTemplate>().is_err());
}
