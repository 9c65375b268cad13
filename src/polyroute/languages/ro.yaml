# Model-written. en.yaml explains the fields.
name: Romanian
resource: mid
articles: [un, o, niște]
multipliers: {mil.: 1000000}
cues: [răspuns*, raspuns*, rezultatul final, varianta corectă, opțiunea corectă, opţiunea corectă]
links: [este, ar fi, va fi, deci, corect, final, varianta, opțiunea, litera, la întrebare]
after_letters: [este, deoarece, pentru că, pare]
verdicts: [prin urmare, așadar, deci, în concluzie, corect*, cea mai, cel mai, mai probabil*]
negations: [nu, incorect*, greșit*, mai puțin, improbabil*]
conjunctions: [dar, iar, în timp ce, deoarece, pentru că, deși]
refusals: [nu pot determina, nu pot răspunde, nu se poate determina, nu putem determina, suficiente informații,
  mai multe informații, nu știu]
hedges: [poate că, probabil, presupun*, aproximativ, totuși]
corrections: [stai, corectare, greșeală, scuze, de fapt]
denials: [nu, în loc de, spre deosebire de]
denials_after: [nu este, nu e, este greșit*]
denial_ends: [ci, doar, numai, până]
ands: [și]
ors: [sau, ori]
thans: [decât]
fractions: {și jumătate: 0.5}
scores: [scor, nota, notă, punctaj]
bounds: [mai mult de, mai puțin de]
prompts:
  native: >-
    Răspunde la următoarea întrebare în limba română, în două părți. Mai întâi scrie "Raționament:" și gândește pas
    cu pas. Abia apoi dă răspunsul.
  scot: >-
    Răspunde la următoarea întrebare în limba română, în trei părți. Mai întâi scrie "Strategie:" și prezintă cea
    mai eficientă strategie de rezolvare. Apoi scrie "Raționament:" și aplic-o pas cu pas. Abia apoi dă răspunsul.
  direct: >-
    Răspunde la următoarea întrebare. Dă doar răspunsul, fără nimic înainte sau după. Dacă există variante, dă
    doar litera celei corecte.
  choice: 'Încheie cu un rând de forma "Răspuns: X", unde X este litera variantei corecte.'
  number: 'Încheie cu un rând de forma "Răspuns: X", unde X este un număr.'
  span: >-
    Încheie cu un rând de forma "Răspuns: X", unde X este cel mai scurt fragment, copiat exact din text, care
    răspunde la întrebare.
  short: 'Încheie cu un rând de forma "Răspuns: X", unde X este doar răspunsul, în cât mai puține cuvinte.'
  math: 'Încheie cu un rând de forma "Răspuns: \boxed{X}", unde X este rezultatul în LaTeX.'
  open: >-
    Încheie cu răspunsul tău complet pentru persoana care a întrebat, în limba română, între <answer> și
    </answer>. Ea nu va vedea nimic altceva.
  question: Întrebare
  context: Text
  cause: Care a fost cauza?
  effect: Ce s-a întâmplat ca urmare?
