# Sorts ten orders by amount and food, and writes a file for each route into ./out.
#
#   flumen run examples/orders.yaml --until-idle
name: orders

parameters:
  orders: { include: orders.jsonl }
  output: ./out
  review_above: 900

processors:
  make:
    type: GenerateFlowFile
    properties:
      Custom Text: "#{orders}"
    schedule: { every: 10 sec }
  split:
    type: SplitText
    properties:
      Line Split Count: 1
    terminate: [original]
  extract:
    type: EvaluateJsonPath
    properties:
      Destination: flowfile-attribute
    dynamic:
      food: $.food
      amount: $.amount
  route:
    type: RouteOnExpression
    properties:
      Routes:
        - { name: review, when: "${amount:toDecimal():gt(#{review_above})}" }
        - { name: pizza, when: "${food:equals('pizza')}" }
        - { name: tacos, when: "${food:equals('tacos')}" }
      Default Route: other
  merge:
    type: MergeContent
    properties:
      Correlation Attribute Name: route.name
      Minimum Number of Entries: 1000
      Max Bin Age: 1 sec
      Delimiter Strategy: Text
      Demarcator: "\n"
      Footer: "\n"
    terminate: [original]
  name:
    type: UpdateAttribute
    dynamic:
      filename: ${route.name}.jsonl
  write:
    type: PutFile
    properties:
      Directory: "#{output}"
      Conflict Resolution Strategy: replace
    terminate: [success]

# A funnel that leads nowhere keeps what arrives, for `flumen queue list`.
funnels:
  problems: {}

connections:
  - { from: make, via: success, to: split }
  - { from: split, via: splits, to: extract }
  - { from: split, via: failure, to: problems }
  - { from: extract, via: matched, to: route }
  - { from: extract, via: [unmatched, failure], to: problems }
  - { from: route, via: [review, pizza, tacos, other], to: merge }
  - { from: route, via: failure, to: problems }
  - { from: merge, via: merged, to: name }
  - { from: merge, via: failure, to: problems }
  - { from: name, via: success, to: write }
  - { from: write, via: failure, to: problems }
