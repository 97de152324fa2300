//! What a plan foresees, held against what the engine then does.

mod fuzz;
mod reach;
mod trees;
