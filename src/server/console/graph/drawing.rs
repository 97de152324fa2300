//! A workflow as SVG.
//!
//! The nodes stand in one column, in the order of the file. An edge to the node below is a straight line. Any other
//! leaves on the right with its label, and runs along a lane that it shares with the other edges to its target. So no
//! edge crosses a node or a label, whatever the workflow. A body is a box around its nodes, which grows to the left.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use maud::{Markup, html};

use super::trail::{Stay, Trail, Way};
use crate::config::graph::{Enclosure, Flow, Node};
use crate::server::console::parts::excerpt;

const MARGIN: usize = 4;
const WIDTH: usize = 196;
const RIGHT: usize = MARGIN + WIDTH;
const MIDDLE: usize = MARGIN + WIDTH / 2;
const GAP: usize = 28;
/// The distance between two edges at a node's side, and between two lanes.
const PORT: usize = 20;
const LANE: usize = 14;
const BEND: usize = 7;
const ARROW: usize = 7;
/// Text cannot be measured here, so it is cut or wrapped by letters, and labels are set in a fixed-width font.
const LETTER_WIDTH: usize = 7;
const TITLE_LETTERS: usize = 20;
const LINE: usize = 16;
const DETAIL_LETTERS: usize = 25;
const LABEL_LETTERS: usize = 22;
const SHORT_LABEL_LETTERS: usize = 16;
/// How far a box reaches beyond what is in it, and the room at its top for a title that ends before the middle.
const INSET: usize = 7;
const HEADING: usize = 22;
const HEADING_LETTERS: usize = 13;

struct Line {
    way: Way,
    label: String,
    /// Which of its node's ports it leaves by, unless it goes straight down.
    port: Option<usize>,
}

#[derive(Clone, Copy, Default)]
struct Place {
    top: usize,
    height: usize,
    /// The first is for arrivals, if there are any.
    ports: usize,
}

impl Place {
    fn port(&self, number: usize) -> usize {
        self.top + (self.height - (self.ports - 1) * PORT) / 2 + number * PORT
    }
}

struct Layout {
    places: Vec<Place>,
    /// The top and the bottom of each enclosure.
    boxes: Vec<(usize, usize)>,
    bottom: usize,
    lines: Vec<Line>,
    /// By target, the lane's distance from the left.
    lanes: BTreeMap<usize, usize>,
}

fn lines(flow: &Flow) -> Vec<Line> {
    let mut labels = IndexMap::<Way, Vec<&str>>::new();
    for edge in &flow.edges {
        labels.entry(Way::of(edge)).or_default().extend(Some(&*edge.label).filter(|label| !label.is_empty()));
    }
    let mut last_straight = None;
    let lines = labels.into_iter().map(|(way, labels)| {
        let label = labels.join(" or ");
        let fits = way.to == way.from + 1 && label.chars().count() <= SHORT_LABEL_LETTERS;
        let is_straight = fits && last_straight.replace(way.from) != Some(way.from);
        Line { way, label, port: (!is_straight).then_some(0) }
    });
    lines.collect()
}

/// A name is never cut, since those of one workflow often differ only at their ends.
fn wrapped(name: &str) -> Vec<&str> {
    let (mut lines, mut rest) = (Vec::new(), name);
    while rest.len() > TITLE_LETTERS {
        let most = rest.floor_char_boundary(TITLE_LETTERS);
        let (line, after) = rest.split_at(rest[..most].rfind(['_', '-', '.']).map_or(most, |mark| mark + 1));
        lines.push(line);
        rest = after;
    }
    [lines, vec![rest]].concat()
}

impl Layout {
    fn of(flow: &Flow) -> Self {
        let (mut lines, mut places) = (lines(flow), vec![Place::default(); flow.nodes.len()]);
        lines.iter().filter(|line| line.port.is_some()).for_each(|line| places[line.way.to].ports = 1);
        // The farthest target gets the highest port, which spares most crossings.
        lines.sort_by_key(|line| (line.way.to > line.way.from, std::cmp::Reverse(line.way.to)));
        for Line { way, port, .. } in &mut lines {
            if let Some(port) = port {
                *port = places[way.from].ports;
                places[way.from].ports += 1;
            }
        }
        let (mut top, mut boxes, mut open) = (MARGIN, Vec::new(), Vec::new());
        for (position, (place, node)) in places.iter_mut().zip(&flow.nodes).enumerate() {
            while flow.enclosures.get(boxes.len()).is_some_and(|it| it.nodes.start == position) {
                open.push(boxes.len());
                boxes.push((top, top));
                top += HEADING;
            }
            let least = 14 + LINE * (wrapped(node.title()).len() + usize::from(!node.detail().is_empty()));
            (place.top, place.height) = (top, least.max(place.ports * PORT + 6));
            top += place.height;
            while let Some(number) = open.pop_if(|number| flow.enclosures[*number].nodes.end == position + 1) {
                top += INSET;
                boxes[number].1 = top;
            }
            top += GAP;
        }
        let mut layout = Self { places, boxes, bottom: top - GAP, lines, lanes: BTreeMap::new() };
        layout.choose_lanes();
        layout
    }

    /// Short ways get the inner lanes, and a lane is used again where it is free.
    fn choose_lanes(&mut self) {
        let (mut spans, mut letters) = (BTreeMap::new(), 2);
        for line in &self.lines {
            let Some(port) = line.port else { continue };
            let (start, end) = (self.places[line.way.from].port(port), self.places[line.way.to].port(0));
            let (top, bottom) = spans.entry(line.way.to).or_insert((end, end));
            (*top, *bottom) = (start.min(*top), start.max(*bottom));
            letters = letters.max(line.label.chars().count().min(LABEL_LETTERS + 1));
        }
        let mut spans: Vec<_> = spans.into_iter().collect();
        spans.sort_by_key(|(_, (top, bottom))| bottom - top);
        let mut lanes: Vec<Vec<(usize, usize)>> = Vec::new();
        for (target, (top, bottom)) in spans {
            let free = lanes.iter().position(|lane| lane.iter().all(|other| other.1 < top || bottom < other.0));
            let lane = free.unwrap_or(lanes.len());
            lanes.resize(lanes.len().max(lane + 1), Vec::new());
            lanes[lane].push((top, bottom));
            self.lanes.insert(target, RIGHT + letters * LETTER_WIDTH + (lane + 1) * LANE);
        }
    }

    fn line(&self, line: &Line, is_taken: bool) -> Markup {
        let (from, to) = (self.places[line.way.from], self.places[line.way.to]);
        let (path, head, (x, y)) = match line.port {
            None => {
                let (start, end) = (from.top + from.height, to.top - ARROW);
                (format!("M{MIDDLE} {start}V{end}"), format!("M{MIDDLE} {end}h4l-4 6l-4-6z"), (MIDDLE + 9, start + 17))
            }
            Some(port) => {
                let (start, end, lane) = (from.port(port), to.port(0), self.lanes[&line.way.to]);
                let (turn, last) = if start < end { (start + BEND, end - BEND) } else { (start - BEND, end + BEND) };
                let (near, tip) = (lane - BEND, RIGHT + ARROW);
                let path = format!(
                    "M{RIGHT} {start}H{near}Q{lane} {start} {lane} {turn}V{last}Q{lane} {end} {near} {end}H{tip}"
                );
                (path, format!("M{tip} {end}v4l-6-4l6-4z"), (RIGHT + 9, start - 5))
            }
        };
        html! {
            g.edge.taken[is_taken].failure[line.way.is_failure] {
                path.wire d=(path) {}
                path.head d=(head) {}
                @if !line.label.is_empty() {
                    title { (line.label) }
                    text x=(x) y=(y) { (excerpt(&line.label, LABEL_LETTERS)) }
                }
            }
        }
    }
}

/// `stay` is `None` if no run is drawn.
fn node(node: &Node, Place { top, height, .. }: Place, stay: Option<Option<&Stay>>) -> Markup {
    let (tone, state) = match stay {
        None => ("plain", String::new()),
        Some(None) => ("unvisited", ": not reached".into()),
        Some(Some(stay)) => (stay.tone.class(), format!(": {}", stay.state)),
    };
    let (detail, lines) = (node.detail(), wrapped(node.title()));
    let first = top + (height - LINE * (lines.len() + usize::from(!detail.is_empty()))) / 2 + 12;
    let is_end = matches!(node, Node::Start | Node::End(_) | Node::Completed | Node::Failed);
    html! {
        g.node.(tone).gate[matches!(node, Node::Gate(_))] {
            title { (node.title()) (state) @if !detail.is_empty() { "\n" (detail) } }
            rect x=(MARGIN) y=(top) width=(WIDTH) height=(height) rx=(if is_end { 15 } else { 7 }) {}
            @for (number, line) in lines.iter().enumerate() { text.name x=(MIDDLE) y=(first + number * LINE) { (line) } }
            @if !detail.is_empty() { text.detail x=(MIDDLE) y=(first + lines.len() * LINE) { (excerpt(&detail, DETAIL_LETTERS)) } }
            @if let Some(stay) = stay.flatten().filter(|stay| stay.visits > 1) {
                text.visits x=(RIGHT - 4) y=(top - 3) { "×" (stay.visits) }
            }
        }
    }
}

/// `deepest` is the greatest depth of any.
fn enclosure(it: &Enclosure, (top, bottom): (usize, usize), deepest: usize) -> Markup {
    let beyond = (deepest + 1 - it.depth) * INSET;
    let left = MARGIN as isize - beyond as isize;
    // The edge into it says whose it is.
    let heading = it.title.split_once(" of ").map_or(&*it.title, |(kind, _)| kind);
    html! {
        g.enclosure {
            title { (it.title) }
            rect x=(left) y=(top) width=(beyond + WIDTH + MARGIN) height=(bottom - top) rx="9" {}
            text x=(left + 7) y=(top + 15) { (excerpt(heading, HEADING_LETTERS)) }
        }
    }
}

pub fn draw(flow: &Flow, trail: Option<&Trail>) -> Markup {
    let layout = Layout::of(flow);
    let straight = layout.lines.iter().filter(|line| line.port.is_none());
    let label_ends = straight.map(|line| MIDDLE + LANE + line.label.chars().count() * LETTER_WIDTH);
    let deepest = flow.enclosures.iter().map(|it| it.depth).max().unwrap_or(0);
    let (overhang, right) = (deepest * INSET, if deepest == 0 { RIGHT } else { RIGHT + MARGIN });
    let width = overhang + layout.lanes.values().copied().chain(label_ends).fold(right, usize::max) + MARGIN;
    let height = layout.bottom + MARGIN;
    html! {
        svg width=(width) height=(height) viewBox={ (-(overhang as isize)) " 0 " (width) " " (height) } role="img"
            aria-label={ "The workflow" @if trail.is_some() { ", with the path that this run took" } } {
            @for (it, extent) in flow.enclosures.iter().zip(&layout.boxes) { (enclosure(it, *extent, deepest)) }
            // Where edges share a lane, the one that was taken is on top.
            @for is_taken in [false, true] {
                @for line in layout.lines.iter().filter(|line| trail.is_some_and(|it| it.ways.contains(&line.way)) == is_taken) {
                    (layout.line(line, is_taken))
                }
            }
            @for (position, it) in flow.nodes.iter().enumerate() {
                (node(it, layout.places[position], trail.map(|it| it.nodes.get(&position))))
            }
        }
    }
}
