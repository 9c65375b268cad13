# Model-written. en.yaml explains the fields.
name: Korean
resource: mid
spacy: ko_core_news_sm
stanza: ko
letters: [가나다라마바사아자차, ㄱㄴㄷㄹㅁㅂㅅㅇㅈㅊ]
multipliers: {천: 1000, 만: 10000, 백만: 1000000, 천만: 10000000, 억: 100000000, 조 원: 1000000000000}
cues: [정답, 답변, 답]
questions: [문제]
links: [은, 는, "이 ", 바로, 선택지, 보기, 옵션]
verdicts: [따라서, 그러므로, 가장, 옳은, 올바른, 맞습니다]
negations: [아닙니다, 아니다, 않, 틀린, 틀렸, 오답]
conjunctions: [하지만, 왜냐하면]
refusals: [알 수 없, 풀 수 없, 답할 수 없, 정보가 부족, 모르겠]
hedges: [아마, 가정, 대략, 것 같, 하지만]
corrections: [잠깐, 정정, 실수, 죄송]
denials_after: [아니, 아닙, 아닌, 아님, 말고, 틀렸, 틀립, 오답]
denial_ends: [뿐]
ands: [와, 과, 및, 그리고]
ors: [또는, 혹은, 아니면]
thans_after: [보다]
halves: [반]
scores: [점수, 평점, 평가]
prompts:
  native: 다음 질문에 답하세요. 한국어로 단계별로 생각하세요.
  scot: 다음 질문에 한국어로 답하세요. 먼저 문제를 푸는 가장 효과적인 전략을 찾아 밝힌 다음, 그 전략을 단계별로 적용하세요.
  direct: 다음 질문에 답하세요. 앞뒤에 아무것도 붙이지 말고 답만 쓰세요. 선택지가 있으면 올바른 선택지의 알파벳만 쓰세요.
  choice: '마지막 줄은 "정답: X" 형식으로 쓰세요. X는 올바른 선택지의 알파벳입니다.'
  number: '마지막 줄은 "정답: X" 형식으로 쓰세요. X는 숫자입니다.'
  span: '마지막 줄은 "정답: X" 형식으로 쓰세요. X는 지문에서 그대로 옮긴, 질문에 답하는 가장 짧은 구절입니다.'
  short: '마지막 줄은 "정답: X" 형식으로 쓰세요. X는 가능한 한 짧게 쓴 답입니다.'
  math: '마지막 줄은 "정답: \boxed{X}" 형식으로 쓰세요. X는 LaTeX로 쓴 결과입니다.'
  open: 마지막에 질문자에게 줄 완전한 답변을 한국어로 <answer>와 </answer> 사이에 쓰세요. 질문자는 그 외의 내용을 볼 수 없습니다.
  question: 질문
  context: 지문
  cause: 원인은 무엇이었나요?
  effect: 그 결과 무슨 일이 일어났나요?
