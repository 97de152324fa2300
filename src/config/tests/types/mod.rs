mod answers;
mod documents;
mod fuzz;
mod requests;
mod tree;

use super::check;

const FORGE: &str = include_str!("../../../../fixtures/documents/forge.openapi.yaml");
const AROUND: &str = "
connections:
  forge: { url: 'https://forge.example/api/v3', openapi: ./specs/forge.openapi.yaml }
sources:
  hooks:
    type: event
    payloads:
      push: specs/forge.openapi.yaml#/components/schemas/hook-push
      pull: specs/forge.openapi.yaml#/components/schemas/hook-pull-*
";

/// Beside the connection `forge` and the source `hooks`.
fn with_forge(tree: &str) -> String {
    format!("{tree}\n=== around.yaml{AROUND}\n=== specs/forge.openapi.yaml\n{FORGE}")
}

fn steps(steps: &str) -> String {
    with_forge(&super::with_steps(steps))
}
