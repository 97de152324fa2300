use super::{refuses, with_payload};
use crate::lang::{Budget, Expr, Found, Root, Scope, Template, Value, Variable, check_alias};

/// Calls the input `region`.
struct InMap<'a>(&'a dyn Scope);

impl Scope for InMap<'_> {
    fn root(&self, root: &Root) -> Result<Found<'_>, String> {
        self.0.root(root)
    }

    fn variable(&self, variable: Variable) -> Result<Value<'_>, String> {
        self.0.variable(variable)
    }

    fn alias(&self, name: &str) -> Result<Value<'_>, String> {
        if name == "region" { self.0.variable(Variable::Input) } else { self.0.alias(name) }
    }

    fn budget(&self) -> &Budget {
        self.0.budget()
    }
}

fn eval(source: &str) -> Result<String, String> {
    with_payload(r#"{"name": "eu"}"#, |scope| Ok(source.parse::<Expr>()?.to_json(&InMap(scope))?.node().to_string()))
}

#[test]
fn a_free_name_is_asked_of_the_scope_unless_a_loop_binds_it() {
    assert_eq!(eval("region.name + '-' + region['name']").as_deref(), Ok(r#""eu-eu""#));
    assert_eq!(eval("[1].map(region, region + 1)").as_deref(), Ok("[2]"));
    refuses(eval, &[("zone.name", "zone has no value here"), ("region.nam", "`region` has no key")]);
}

#[test]
fn a_name_that_is_not_in_reach_is_found_with_its_place() {
    let expr: Expr = "region.name + regoin.name".parse().unwrap();
    let flaw = expr.unknown_name(&["region"]).unwrap();
    assert_eq!((flaw.span, &*flaw.message), (14..20, "unknown variable \"regoin\"; did you mean \"region\"?"));
    assert!(expr.unknown_name(&["region", "regoin"]).is_none());
}

#[test]
fn words_are_taken_for_an_expression_only_if_their_names_are_known() {
    let is_unbraced = |words: &str| words.parse::<Template>().unwrap().unbraced(&["region"]).is_some();
    assert_eq!(["region.name", "region", "example.com", "input.a - b"].map(is_unbraced), [true, false, false, false]);
}

#[test]
fn an_alias_is_a_name_that_means_nothing_else() {
    assert_eq!(["region", "env", "_r2", "size"].map(check_alias), [const { Ok(()) }; 4]);
    let cases = [
        ("my-region", "cannot stand"),
        ("a.b", "cannot stand"),
        ("2nd", "cannot stand"),
        ("in", "a keyword"),
        ("null", "a keyword"),
        ("item", "a variable"),
        ("list", "a type"),
        ("google", "a type"),
        ("math", "functions"),
    ];
    refuses(check_alias, &cases);
}
