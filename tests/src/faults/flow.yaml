# Every line must come out of three branches: a loop that ends in a call, a merge of anything, and its own file again.
name: test
parameters:
  recorder: { required: true }
  edition: { required: true }
processors:
  read:
    type: GetFile
    properties: { Input Directory: in, Polling Interval: 100 millis }
  split:
    type: SplitText
    properties: { Line Split Count: 1 }
    terminate: [original]
  extract:
    type: EvaluateJsonPath
    properties: { Destination: flowfile-attribute }
    dynamic: { id: $.id }

  lap:
    type: UpdateAttribute
    dynamic: { lap: "${lap:replaceNull('0'):plus(1)}", edition: "#{edition}" }
  laps:
    type: RouteOnAttribute
    dynamic: { again: "${lap:lt(3)}" }
  call:
    type: InvokeHTTP
    concurrency: 4
    penalty: 1 sec
    properties: { HTTP Method: POST, HTTP URL: "#{recorder}/${lap}/${uuid}" }
    terminate: [Original, Response]

  pack:
    type: MergeContent
    properties:
      Minimum Number of Entries: 30
      Maximum Number of Entries: 30
      Max Bin Age: 500 millis
      Delimiter Strategy: Text
      Demarcator: "\n"
    terminate: [original]
  packed:
    type: UpdateAttribute
    dynamic: { folder: packed, filename: "${uuid}" }

  rejoin:
    type: MergeContent
    properties: { Merge Strategy: Defragment, Delimiter Strategy: Text, Demarcator: "\n" }
    # A fragment that is repeated after its file was rejoined has nothing to wait for.
    terminate: [original, failure]
  rejoined:
    type: UpdateAttribute
    dynamic: { folder: rejoined, filename: "${uuid}" }

  write:
    type: PutFile
    properties: { Directory: "out/${folder}" }
    penalty: 1 sec
    terminate: [success]
funnels:
  problems: {}
connections:
  - { from: read, via: success, to: split }
  - { from: split, via: splits, to: extract, name: lines, durable: true }
  - { from: extract, via: matched, to: lap, durable: true }
  - { from: lap, via: success, to: laps }
  - { from: laps, via: again, to: lap }
  - { from: laps, via: unmatched, to: call }
  - { from: extract, via: matched, to: pack }
  - { from: pack, via: merged, to: packed }
  - { from: packed, via: success, to: write }
  - { from: extract, via: matched, to: rejoin }
  - { from: rejoin, via: merged, to: rejoined }
  - { from: rejoined, via: success, to: write }
  - { from: write, via: failure, to: write }
  - { from: call, via: [Retry, Failure], to: call }
  - { from: call, via: No Retry, to: problems }
  - { from: split, via: failure, to: problems }
  - { from: extract, via: [unmatched, failure], to: problems }
  - { from: pack, via: failure, to: problems }
