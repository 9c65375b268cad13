# Model-written. en.yaml explains the fields.
name: Portuguese
resource: high
articles: [o, a, os, as, um, uma, uns, umas]
cues: [resposta, resultado final, alternativa correta, opção correta, alternativa certa, opção certa, escolho]
questions: [questão]
links: [é, seria, será, portanto, correta, certa, final, letra, opção, alternativa, a letra, a opção,
  a alternativa, de, mais provável, mais plausível, à pergunta]
after_letters: [é, está, porque, pois, parece]
verdicts: [portanto, logo, assim, em conclusão, corret*, melhor, mais provável, mais plausível]
negations: [não, incorret*, errad*, menos, improvável]
conjunctions: [mas, enquanto, porque, pois, já que, embora]
refusals: [não posso, não podemos determinar, não é possível, informações suficientes, informação suficiente,
  mais informações, não sei]
hedges: [talvez, provavelmente, supondo, suponha*, aproximadamente, no entanto]
corrections: [espere, espera, correção, desculp*, na verdade]
denials: [não, nem, em vez de, ao contrário de]
denials_after: [não é, não foi, não era, está errad*, está incorret*, é incorret*]
denial_ends: [e sim, apenas, só, somente, até, longe]
asides: [contemporâneo de, contemporânea de, rival de, amigo de, amiga de, semelhante a, estilo de, erroneamente a]
ands: [e]
ors: [ou]
thans: [que]
fractions: {e meio: 0.5, e meia: 0.5, e um quarto: 0.25, e três quartos: 0.75}
scores: [pontuação, nota, avaliação]
bounds: [mais de, menos de, maior que, menor que]
unknowns: [é desconhecid*]
prompts:
  native: >-
    Responda à pergunta a seguir em português, em duas partes. Primeiro, escreva "Raciocínio:" e pense passo a
    passo. Só depois dê a resposta.
  scot: >-
    Responda à pergunta a seguir em português, em três partes. Primeiro, escreva "Estratégia:" e apresente a
    estratégia mais eficaz para resolvê-la. Em seguida, escreva "Raciocínio:" e aplique-a passo a passo. Só depois
    dê a resposta.
  direct: >-
    Responda à pergunta a seguir. Dê apenas a resposta, sem nada antes nem depois. Se houver opções, dê apenas
    a letra da correta.
  choice: 'Termine com uma linha no formato "Resposta: X", em que X é a letra da opção correta.'
  number: 'Termine com uma linha no formato "Resposta: X", em que X é um número.'
  span: >-
    Termine com uma linha no formato "Resposta: X", em que X é o trecho mais curto, copiado literalmente do
    texto, que responde à pergunta.
  short: >-
    Termine com uma linha no formato "Resposta: X", em que X é apenas a resposta, com o menor número possível
    de palavras.
  math: 'Termine com uma linha no formato "Resposta: \boxed{X}", em que X é o resultado em LaTeX.'
  open: >-
    Termine com a sua resposta completa a quem perguntou, em português, entre <answer> e </answer>. Essa
    pessoa não verá mais nada.
  question: Pergunta
  context: Texto
  cause: Qual foi a causa?
  effect: O que aconteceu como resultado?
