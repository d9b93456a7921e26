# Tidies the customers in CSV files from ./in, and writes them to ./out as JSON Lines, a folder for each country.
#
#   mkdir in && cp examples/customers.csv in
#   flumen run examples/records.yaml --until-idle
name: records

services:
  csv: { type: CSVReader }
  json: { type: JsonTreeReader }
  lines:
    type: JsonRecordSetWriter
    properties: { Output Grouping: output-oneline }

processors:
  read:
    type: GetFile
    properties: { Input Directory: in }
  tidy:
    type: UpdateRecord
    properties: { Record Reader: csv, Record Writer: lines, Replacement Value Strategy: record-path-value }
    dynamic:
      /country: toUpperCase(/country)
      /domain: substringAfter(/email, '@')
  group:
    type: PartitionRecord
    properties: { Record Reader: json, Record Writer: lines }
    dynamic:
      country: coalesce(/country, 'unknown')
    terminate: [original]
  name:
    type: UpdateAttribute
    dynamic:
      filename: ${filename:substringBeforeLast('.')}.jsonl
  write:
    type: PutFile
    properties: { Directory: "out/${country}" }
    terminate: [success]

funnels:
  problems: {}

connections:
  - { from: read, via: success, to: tidy }
  - { from: tidy, via: success, to: group }
  - { from: tidy, via: failure, to: problems, name: unreadable }
  - { from: group, via: success, to: name }
  - { from: group, via: failure, to: problems }
  - { from: name, via: success, to: write }
  - { from: write, via: failure, to: problems }
