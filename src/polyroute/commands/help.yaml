# What `--help` says of each command. The settings in conf/COMMAND.yaml follow, with their comments.
import:
  summary: add an application's log, or responses recorded elsewhere, to the store
  about: >-
    Reads chat logs, tables and the logs of other evaluation tools. Importing a file twice adds nothing.
  example: path=tickets.jsonl values.language=auto
  settings:
    columns.FIELD=COLUMN: the column that holds a field, such as columns.response=output
    values.FIELD=VALUE: one value for every row, such as values.model=dear or values.task=json
generate:
  summary: ask a model a dataset's questions, and store the responses
  about: >-
    Buys only the calls that the store lacks, so a stopped run goes on where it was. Try dry_run=true first.
  example: model=llama dataset=mgsm dataset.limit=50 strategy=translate max_cost=1
  settings:
    model=NAME: a preset, or a model used before; a new one takes model=custom model.name=NAME model.id=ID
    provider=NAME: where it runs; provider.batch=true buys at half price, within a day
    dataset=NAME: a benchmark or a stored dataset; dataset=file takes dataset.path and dataset.name
    strategy=NAME: how to ask, such as native, translate, direct, or as_is for a log's own prompts
grade:
  summary: score stored free-text responses, by a judge model or your function
  about: Free text has no gold to compare with. Its scores, or its agreement with a reference, come from here.
  example: model=llama max_cost=2
  settings:
    model=NAME: the judge, as for generate
    grader=function: score by your own grader.function=MODULE.NAME instead
train:
  summary: learn which route to ask, and test that on held-out questions
  about: >-
    Reads stored responses and buys nothing. It prints the router beside the best fixed route and the
    untrained rules, with its cost and its worst language, and saves it for serve.
  example: dataset=tickets routes=all policy=economy policy.language_tolerance=3
  settings:
    model=NAME dataset=NAME: whose stored responses to read
    policy=NAME: economy saves money; verify asks every route to gain accuracy
    policy.tolerance=1: under economy, the points of accuracy that it may give up
    policy.max_disagreement=0.1: with reference=, the share of answers that may differ
    classifier=NAME: the learner; split=NAME is how test questions are held out
    features=NAME: what the learner sees; 'features.drop=[evidence]' leaves a group out
    experiment=NAME: a saved set of settings, such as the paper's
    launcher=NAME: where the jobs of a multirun (-m) run
evaluate:
  summary: test a saved router on other stored responses, with no fitting
  about: For a later week, another dataset or another model. It writes the same files as train.
  example: router=latest dataset=next_week
  settings:
    dataset=NAME: the stored dataset to test on
    model=NAME: another model's responses, for a router over one model
review:
  summary: judge the questions on which a router and its reference differ
  about: >-
    Agreement is not accuracy. This writes the held-out disagreements to a blind sheet, and turns your
    verdicts on them into the router's gain or loss in accuracy.
  example: run=latest path=review.csv
  settings:
    model=NAME: a judge model that fills the sheet, as for generate
analyze:
  summary: build the report, which says what to use
  about: One page, from the stored responses and the training runs, with its tables and figures as files.
  example: dataset=mgsm open=true
  settings:
    model=NAME dataset=NAME: what to report on; by default, everything
status:
  summary: show what is stored, spent, pending, trained and audited
  about: It only looks, and leaves no files.
  example: dataset=tickets
  settings:
    model=NAME dataset=NAME: what to show; by default, everything
export:
  summary: write stored responses, with their answers and scores, to a file
  about: A row per response, in a file that import reads back whole.
  example: dataset=mgsm path=responses.parquet
  settings:
    model=NAME dataset=NAME: what to write; by default, everything
serve:
  summary: put a router in front of live models, as an OpenAI-compatible proxy
  about: Point your client's base URL at it. Requests that the router does not know pass through unchanged.
  example: router=latest audit.share=0.05
  settings:
    model=NAME provider=NAME: as for generate; needed only for a model that the project has not used
