//! Types from documents, as the commands, the daemon and an editor meet them.

mod commands;
mod editor;
mod schemas;
#[cfg(feature = "system-tests")]
mod system;

use crate::support::Site;

const FORGE: &str = include_str!("../../../fixtures/documents/forge.openapi.yaml");
const AROUND: &str = "
connections:
  forge: { url: 'https://forge.example/api/v3', openapi: specs/forge.json }
sources:
  hooks: { type: event, payloads: { push: 'specs/forge.json#/components/schemas/hook-push' } }
";
const REVIEW: &str = "workflows:
  review:
    description: Reads a pull request.
    source: hooks
    events: [push]
    steps:
      - { name: pull, connection: forge, method: GET, url: '/repos/{{+input.repository.full_name}}/pulls/7' }
      - { name: note, type: pass, input: '{{ steps.pull.head.sha }}' }
";

fn forge_as_json() -> String {
    let document: serde_yaml::Value = serde_yaml::from_str(FORGE).unwrap();
    serde_json::to_string_pretty(&document).unwrap()
}

fn with_forge(site: Site) -> Site {
    site.write("config/around.yaml", AROUND);
    site.write("config/review.yaml", REVIEW);
    site.write("config/specs/forge.json", forge_as_json());
    site
}
