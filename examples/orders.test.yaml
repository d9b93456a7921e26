# flumen test examples/orders.yaml
mocks:
  write: success

tests:
  - name: each order takes its route
    send:
      - to: split
        content: |
          {"id":1,"food":"pizza","amount":12}
          {"id":2,"food":"pizza","amount":950}
          {"id":3,"food":"ramen","amount":14}
    expect:
      - { from: route, via: pizza, flowfiles: [{ json: '{"id": 1, "food": "pizza", "amount": 12}' }] }
      - { from: route, via: review, count: 1, each: { attributes: { amount: 950 } } }
      - { from: route, via: other, count: 1 }
      - { at: problems, count: 0 }

  - name: each route becomes one file
    parameters: { review_above: 1000 }
    send:
      - fire: make
    expect:
      - at: write
        flowfiles:
          - attributes: { filename: pizza.jsonl, merge.count: 4 }
          - attributes: { filename: tacos.jsonl, merge.count: 2 }
          - attributes: { filename: other.jsonl, merge.count: 3 }
          - attributes: { filename: review.jsonl }
            content: |
              {"id":9,"country":"MX","food":"tacos","amount":1200}

  - name: a broken line and a failed write are kept
    mocks:
      write: failure
    send:
      - { to: extract, content: not JSON }
      - { to: extract, content: '{"food":"tacos","amount":9}' }
    expect:
      - at: problems
        flowfiles:
          - { content: not JSON, attributes: { error.component: extract } }
          - { contains: tacos, attributes: { error.component: write } }
