use super::Paging;
use super::run_list::{Label, Moment};
use crate::base::Id;
use crate::base::testing::{fuzz, parse};

#[test]
fn labels_and_moments() {
    fuzz(2000, &[" env = prod=1", &format!("a={}", "é ".repeat(200))], |text| parse::<Label>(text).is_some());
    fuzz(2000, &["2h", "2030-01-31", "2030-01-31T12:00:00+01:00"], |text| parse::<Moment>(text).is_some());
}

#[test]
fn cursors() {
    let names = ["a", "a/b", "b", "é"];
    fuzz(4000, &["0019c2f4a7b3d0e1", "a/b"], |text| {
        let paging = Paging { cursor: Some(text.into()), ..Paging::first(1) };
        let (page, mut rest) =
            (paging.of_sorted(names.iter(), |it| it.to_string()), names.iter().filter(|it| **it > text));
        assert_eq!((page.items.first().copied(), page.next.is_some()), (rest.next(), rest.next().is_some()));
        paging.cursor(Id::MAX).inspect(|id| assert!(text.is_empty() || id.to_string() == text.to_lowercase())).is_ok()
    });
}
