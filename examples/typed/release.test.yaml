# yaml-language-server: $schema=../../schema/tests.schema.json
tests:
  - name: a build of main is released, and chat is told where
    event: { source: ci, type: build.passed, payload: { service: shop, commit: 4f2a9c1, branch: main } }
    steps:
      deploy: { status: 201, body: { id: 7, address: "https://shop.example" } }
      tell: 200
    expect:
      status: completed
      requests:
        tell: { text: "shop is live at https://shop.example" }
