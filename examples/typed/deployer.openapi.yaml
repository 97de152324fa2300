openapi: 3.1.0
info: { title: Deployer, version: "1" }
paths:
  /services/{service}/releases:
    post:
      summary: Release a commit
      parameters:
        - { name: service, in: path, required: true, schema: { type: string } }
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [commit]
              properties:
                commit: { type: string, description: The commit to build and run. }
                strategy: { type: string, enum: [rolling, canary] }
      responses:
        "201":
          description: It is live.
          content:
            application/json:
              schema:
                type: object
                properties:
                  id: { type: integer }
                  address: { type: string, description: Where the release can be reached. }
