# Model-written. en.yaml explains the fields.
name: Japanese
resource: high
spacy: ja_core_news_sm
stanza: ja
letters: [アイウエオカキクケコ]
multipliers: {千: 1000, 万: 10000, 億: 100000000}
cues: [答え, 解答, 回答, 正解]
links: [は, 選択肢]
verdicts: [したがって, よって, 従って, 正しい, 最も]
negations: [ではありません, ではない, 誤り, 正しくない, 不適切]
conjunctions: [しかし, なぜなら]
refusals: [わかりません, 分かりません, 情報が不足, 解けません, 答えられません, 求めることはできません]
hedges: [おそらく, かもしれ, 仮定, たぶん, しかし]
corrections: [待って, 訂正, 間違え, すみません, 申し訳]
prompts:
  native: 次の質問に答えてください。日本語で一歩ずつ考えてください。
  scot: 次の質問に日本語で答えてください。まず最も効果的な解き方の方針を考えて述べ、次にその方針に沿って一歩ずつ解いてください。
  choice: 最後の行は「答え：X」の形にしてください。X は正しい選択肢のアルファベットです。
  number: 最後の行は「答え：X」の形にしてください。X は数値です。
  span: 最後の行は「答え：X」の形にしてください。X は質問の答えとなる、本文からそのまま抜き出した最も短い語句です。
  question: 質問
  context: 本文
  cause: 原因は何でしたか？
  effect: その結果、何が起こりましたか？
