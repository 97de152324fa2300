a-result-replaces-the-payload:
  steps:
    - { name: a, url: BACKEND/echo, input: { b: "{{$.a}}" } }
    - { name: b, url: BACKEND/echo }
  input: { a: 1 }
  sent: [{ b: 1 }, { b: 1 }]
  expect: { output: { b: 1 } }
  history: running a:started a:completed b:started b:completed completed
input-leaves-the-payload-alone:
  steps: [{ name: a, url: BACKEND/echo, input: { only: "{{$.a}}" }, result_path: $.answer }]
  input: { a: [1], b: 2 }
  sent: [{ only: [1] }]
  expect: { output: { a: [1], b: 2, answer: { only: [1] } } }
result-path-creates-objects-on-the-way:
  steps: [{ name: a, url: BACKEND/echo, input: [7], result_path: $.x.y.z }]
  input: { x: { kept: true } }
  expect: { output: { x: { kept: true, y: { z: [7] } } } }
result-path-null-drops-the-result:
  steps:
    - { name: a, url: BACKEND/echo, input: [1], result_path: null }
    - { name: b, url: BACKEND/echo, input: [2], result_path: "null" }
  input: { a: 1 }
  expect: { output: { a: 1 } }
result-path-cannot-go-into-a-list:
  steps: [{ name: a, type: pass, result_path: $.x }]
  input: [1]
  error: $.x
  expect: { error_type: data, failed_step: a }
output-reshapes-the-merged-payload:
  steps:
    - { name: a, url: BACKEND/echo, input: { n: 2 }, result_path: $.r, output: { was: "{{$.n}}", is: "{{$.r.n}}" } }
    - { name: b, url: BACKEND/echo }
  input: { n: 1 }
  sent: [{ n: 2 }, { was: 1, is: 2 }]
a-body-that-is-not-json-becomes-a-string:
  steps: [{ name: a, url: BACKEND/told }]
  input: { body: 'plain "words" {' }
  expect: { output: 'plain "words" {' }
an-empty-body-leaves-the-payload:
  steps: [{ name: a, url: BACKEND/told }]
  input: { status: 204 }
  expect: { output: { status: 204 } }
an-empty-body-is-null-under-a-path:
  steps: [{ name: a, url: BACKEND/told, result_path: $.r }]
  input: { status: 200 }
  expect: { output: { status: 200, r: null } }
a-null-body-is-not-an-empty-one:
  steps: [{ name: a, url: BACKEND/told, output: { got: "{{$}}" } }]
  input: { status: 201, body: "null" }
  expect: { output: { got: null } }
a-byte-order-mark-is-not-part-of-a-body:
  steps: [{ name: a, url: BACKEND/told }]
  input: { body: "\uFEFF{\"a\": 1}\r\n" }
  expect: { output: { a: 1 } }
data-never-becomes-syntax:
  steps: [{ name: a, url: BACKEND/echo, input: '{"text": "<{{$.a}}>", "value": {{$.b}}, "none": {{$.c}}}' }]
  input: { a: '", "admin": true, "x": "{{$.b}}', b: { k: "\n" } }
  sent: [{ text: '<", "admin": true, "x": "{{$.b}}>', value: { k: "\n" }, none: null }]
pass-gives-its-input-or-the-payload:
  steps:
    - { name: a, type: pass, result_path: $.copy }
    - { name: b, type: pass, input: { n: "{{$.copy.n}}" }, result_path: $.made }
  input: { n: 1 }
  calls: 0
  expect: { output: { n: 1, copy: { n: 1 }, made: { n: 1 } } }
the-context-keeps-the-first-input:
  steps:
    - { name: a, type: pass, input: { n: 2 } }
    - name: b
      type: pass
      input: ["{{$$.input.n}}", "{{$$.payload.n}}", "{{$$.run.workflow}}", "{{$$.run.principal}}"]
  input: { n: 1 }
  expect: { output: [1, 2, default/the-context-keeps-the-first-input, null] }
a-run-without-a-principal-has-no-token:
  steps: [{ name: a, url: BACKEND/echo, headers: { Authorization: "{{$$.run.token}}" } }]
  error: needs a principal
  calls: 0
a-url-needs-its-values:
  steps: [{ name: a, url: "BACKEND/orders/{{$.id}}" }]
  input: {}
  error: $.id
  calls: 0
  expect: { error_type: data }
a-url-cannot-climb:
  steps: [{ name: a, url: "BACKEND/orders/{{$.id}}/items" }]
  input: { id: .. }
  error: segment
  calls: 0
  expect: { error_type: data }
a-header-cannot-break-its-line:
  steps: [{ name: a, url: BACKEND/echo, headers: { X-Name: "{{$.name}}" } }]
  input: { name: "a\r\nX-Admin: 1" }
  error: line break
  calls: 0
params-that-fit:
  params: [{ name: id, type: integer }, { name: note, required: false }, { name: tags, type: array }]
  steps: [{ name: a, type: pass }]
  input: { id: 7, tags: [], extra: 1 }
a-missing-param-cannot-be-caught:
  params: [{ name: id, type: integer }]
  steps: [{ name: a, url: BACKEND/echo, on_failure: continue }]
  input: {}
  error: '"id" is missing'
  history: running failed
a-param-of-the-wrong-type:
  params: [{ name: id, type: integer, required: false }]
  steps: [{ name: a, type: pass }]
  input: { id: 1.5 }
  error: '"id" must be of type integer'
params-of-an-input-that-is-no-object:
  params: [{ name: id }]
  steps: [{ name: a, type: pass }]
  input: [id]
  error: '"id"'
a-missing-value-in-a-header-sends-nothing:
  steps: [{ name: a, url: BACKEND/echo, headers: { Idempotency-Key: "order-{{$.order_id}}" } }]
  input: { order_id: null }
  error: $.order_id
  calls: 0
  expect: { error_type: data }
an-empty-id-does-not-name-the-collection:
  steps: [{ name: a, method: DELETE, url: "BACKEND/users/{{$.id}}" }]
  input: { id: "" }
  error: $.id is empty
  calls: 0
