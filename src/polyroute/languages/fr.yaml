# Model-written. en.yaml explains the fields.
name: French
resource: high
spacy: fr_core_news_sm
stanza: fr
numerals: [zéro, un, deux, trois, quatre, cinq, six, sept, huit, neuf, dix, onze, douze]
articles: [le, la, les, l, un, une, des]
cues: [réponse, résultat final, bonne option, option correcte, je choisis]
questions: [problème]
links: [est, serait, donc, la, le, "l'", correcte, finale, option, lettre, de, la plus probable, la plus plausible,
  à la question]
after_letters: [est, car]
verdicts: [donc, ainsi, par conséquent, en conclusion, correct*, meilleur*, plus probable, plus plausible]
negations: [pas, incorrect*, faux, fausse, moins, peu probable]
conjunctions: [mais, tandis que, parce que, car]
refusals: [ne peux pas, ne pouvons pas, impossible de, "assez d'informations", "plus d'informations", ne sais pas]
hedges: [peut-être, probablement, supposons, en supposant, environ, cependant]
corrections: [attendez, attends, erreur, désolé*, en fait]
denials: [pas, ni, au lieu de, plutôt que, contrairement à]
denials_after: [est faux, est fausse, est incorrect*, "n'est pas", "n'était pas", "n'a pas", est trop]
denial_ends: [seulement, avant, que, loin, "c'est", plutôt]
asides: [contemporain de, contemporaine de, rival de, rivale de, ami de, amie de, semblable à, style de, à tort à]
ands: [et]
ors: [ou]
thans: [que]
fractions: {et demi: 0.5, et demie: 0.5, et quart: 0.25, et un quart: 0.25, et trois quarts: 0.75}
scores: [note, notation, évaluation]
bounds: [plus de, moins de, supérieur à, inférieur à, entre]
unknowns: [est inconnu*]
prompts:
  native: >-
    Réponds à la question suivante en français, en deux parties. Écris d'abord "Raisonnement :" et réfléchis étape
    par étape. Donne la réponse seulement ensuite.
  scot: >-
    Réponds à la question suivante en français, en trois parties. Écris d'abord "Stratégie :" et énonce la stratégie
    la plus efficace pour la résoudre. Écris ensuite "Raisonnement :" et applique-la étape par étape. Donne la
    réponse seulement à la fin.
  direct: >-
    Réponds à la question suivante. Donne uniquement la réponse, sans rien avant ni après. S'il y a des
    options, donne uniquement la lettre de la bonne.
  choice: 'Termine par une ligne de la forme "Réponse : X", où X est la lettre de la bonne option.'
  number: 'Termine par une ligne de la forme "Réponse : X", où X est un nombre.'
  span: >-
    Termine par une ligne de la forme "Réponse : X", où X est le plus court extrait, copié mot pour mot du
    texte, qui répond à la question.
  short: >-
    Termine par une ligne de la forme "Réponse : X", où X est la réponse seule, en aussi peu de mots que
    possible.
  math: 'Termine par une ligne de la forme "Réponse : \boxed{X}", où X est le résultat en LaTeX.'
  open: >-
    Termine par ta réponse complète à la personne qui a posé la question, en français, entre <answer> et
    </answer>. Elle ne verra rien d'autre.
  question: Question
  context: Texte
  cause: Quelle en était la cause ?
  effect: Qu'en a-t-il résulté ?
