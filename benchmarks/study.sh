#!/usr/bin/env bash
# The study of docs/study.md. It resumes. Usage: benchmarks/study.sh BENCHMARKS ROOT
set -euf -o pipefail
python -m benchmarks.study questions "$1" "$2/questions"

common=(model=granite model.max_tokens=320 "dataset.languages=[de,zh]" "paths.root=$2")
knowledge=(dataset=global_mmlu_lite "dataset.path=$2/questions/global_mmlu_lite")
reading=(dataset=xquad "dataset.path=$2/questions/xquad")
brief="strategy.system='Keep your reasoning to one short sentence.'"

polyroute generate -m "${common[@]}" "${knowledge[@]}" "$brief" strategy=native,translate,judge
polyroute generate -m "${common[@]}" "${knowledge[@]}" strategy=direct,direct_translate
polyroute generate -m "${common[@]}" "${reading[@]}" "$brief" strategy=native,translate
polyroute generate -m "${common[@]}" "${knowledge[@]}" "$brief" dataset.name=six dataset.limit=10 \
    strategy=native,translate,sel_trans,scot_native,scot_trans,prompt_routing

polyroute train -m "${common[@]}" dataset=global_mmlu_lite seed=0,1,2 \
    "routes=[native,translate],[direct,direct_translate],[native,translate,direct,direct_translate,judge]"
polyroute train -m "${common[@]}" dataset=xquad seed=0,1,2
polyroute analyze "paths.root=$2"
python -m benchmarks.study table "$2"
