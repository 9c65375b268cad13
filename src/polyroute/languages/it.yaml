# Model-written. en.yaml explains the fields.
name: Italian
resource: high
articles: [il, lo, la, i, gli, le, l, un, uno, una]
cues: [risposta, risultato finale, opzione corretta, opzione giusta, scelta corretta, scelgo]
links: [è, sarebbe, sarà, quindi, dunque, la, "l'", corretta, giusta, esatta, finale, opzione, lettera,
  più probabile, più plausibile, alla domanda]
after_letters: [è, perché, poiché, sembra]
verdicts: [quindi, pertanto, dunque, perciò, in conclusione, corrett*, giust*, miglior*, più probabile,
  più plausibile]
negations: [non, errat*, sbagliat*, scorrett*, meno, improbabile]
conjunctions: [ma, mentre, perché, poiché, sebbene]
refusals: [non posso, non possiamo, non è possibile, impossibile determinare, informazioni sufficienti,
  ulteriori informazioni, non lo so]
hedges: [forse, probabilmente, supponendo, supponiamo, circa, tuttavia]
corrections: [aspetta, correzione, errore, scusa*, in realtà]
denials: [non, né, invece di, anziché, a differenza di]
denials_after: [è sbagliat*, è errat*, non è, non era]
denial_ends: [bensì, solo, fino, prima, lontano]
asides: [contemporaneo di, contemporanea di, rivale di, amico di, amica di, simile a, stile di, erroneamente a]
ands: [e, ed]
ors: [o, oppure]
thans: [di, che]
fractions: {e mezzo: 0.5, e mezza: 0.5, e un quarto: 0.25, e tre quarti: 0.75}
scores: [punteggio, voto, valutazione]
bounds: [più di, meno di, maggiore di, minore di]
unknowns: [è sconosciut*, non è not*]
prompts:
  native: >-
    Rispondi alla seguente domanda in italiano, in due parti. Prima scrivi "Ragionamento:" e ragiona passo dopo
    passo. Solo dopo dai la risposta.
  scot: >-
    Rispondi alla seguente domanda in italiano, in tre parti. Prima scrivi "Strategia:" e indica la strategia più
    efficace per risolverla. Poi scrivi "Ragionamento:" e applicala passo dopo passo. Solo dopo dai la risposta.
  direct: >-
    Rispondi alla seguente domanda. Dai solo la risposta, senza nulla prima o dopo. Se ci sono opzioni, dai
    solo la lettera di quella corretta.
  choice: 'Concludi con una riga nella forma "Risposta: X", dove X è la lettera dell''opzione corretta.'
  number: 'Concludi con una riga nella forma "Risposta: X", dove X è un numero.'
  span: >-
    Concludi con una riga nella forma "Risposta: X", dove X è l'espressione più breve, copiata alla lettera
    dal testo, che risponde alla domanda.
  short: >-
    Concludi con una riga nella forma "Risposta: X", dove X è la sola risposta, nel minor numero di parole
    possibile.
  math: 'Concludi con una riga nella forma "Risposta: \boxed{X}", dove X è il risultato in LaTeX.'
  open: >-
    Concludi con la tua risposta completa per chi ha fatto la domanda, in italiano, tra <answer> e </answer>.
    Non vedrà nient'altro.
  question: Domanda
  context: Testo
  cause: Qual è stata la causa?
  effect: Che cosa è successo di conseguenza?
