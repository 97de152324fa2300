//! What a plan foresees, held against what the engine then does.

mod reach;
mod trees;
