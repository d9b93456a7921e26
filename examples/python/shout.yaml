# Gives back, in capitals, what a client sends.
name: shout
inputs: [in]
outputs: [out]
processors:
  upper:
    type: ReplaceText
    properties: { Search Value: "(?s)(.+)", Replacement Value: "${'$1':toUpper()}", Evaluation Mode: Entire text }
funnels:
  problems: {}
connections:
  - { from: in, to: upper }
  - { from: upper, via: success, to: out }
  - { from: upper, via: failure, to: problems }
