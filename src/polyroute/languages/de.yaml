# Model-written. en.yaml explains the fields.
name: German
resource: high
spacy: de_core_news_sm
stanza: de
numerals: ["null", eins, zwei, drei, vier, fünf, sechs, sieben, acht, neun, zehn, elf, zwölf]
multipliers: {hundert: 100}
articles: [der, die, das, des, dem, den, ein, eine, einen, einem, eines, einer]
cues: [antwort, endergebnis, richtige option, korrekte option, richtige wahl, richtige lösung, ich wähle]
questions: [aufgabe]
links: [ist, lautet, wäre, beträgt, also, daher, somit, demnach, die, option, buchstabe, auf die frage, auf diese frage]
after_letters: [ist, weil]
verdicts: [daher, also, somit, deshalb, folglich, richtig*, korrekt*, beste*, wahrscheinlich*, plausibler*, plausibelste*, zutreffend*, passend*]
negations: [nicht, falsch*, weniger, unwahrscheinlich*, kein*]
conjunctions: [aber, während, weil, da, denn, obwohl]
refusals: [nicht lösen, nicht beantworten, nicht bestimmen, nicht berechnen, nicht genug informationen,
  nicht genügend informationen, weitere informationen, weiß nicht, weiß es nicht, beide optionen sind, schwer zu sagen,
  schwierig zu sagen, unmöglich zu sagen]
hedges: [vielleicht, vermutlich, möglicherweise, angenommen, unklar, ungefähr, jedoch]
corrections: [moment, warte, korrektur, fehler, entschuldig*, eigentlich]
denials: [nicht, kein*, weder, ob, statt, anstatt, anders als, im gegensatz zu]
denials_after: [ist falsch, ist nicht, war nicht, ist es nicht, war es nicht, scheidet aus, stimmt nicht, passt nicht,
  ist zu]
denial_ends: [sondern, nur, erst, bis, weit, zuletzt]
asides: [zeitgenosse von, zeitgenossin von, rivale von, rivalin von, freund von, freundin von, ähnlich wie, stil von,
  fälschlich*]
ands: [und, sowie]
ors: [oder, noch]
thans: [als]
fractions: {einhalb: 0.5, und ein halb: 0.5, und ein halbes: 0.5, und ein halber: 0.5, und eine halbe: 0.5,
  und einen halben: 0.5, einviertel: 0.25, dreiviertel: 0.75}
scores: [punktzahl, bewertung, punkte, note, wertung, gesamtpunktzahl, gesamtbewertung, gesamtnote]
bounds: [mehr als, weniger als, größer als, kleiner als, zwischen]
unknowns: [ist unbekannt, nicht bekannt]
prompts:
  native: >-
    Beantworte die folgende Frage auf Deutsch, in zwei Teilen. Schreibe zuerst "Überlegung:" und denke Schritt für
    Schritt. Gib erst danach die Antwort.
  scot: >-
    Beantworte die folgende Frage auf Deutsch, in drei Teilen. Schreibe zuerst "Strategie:" und nenne die wirksamste
    Lösungsstrategie. Schreibe dann "Überlegung:" und wende sie Schritt für Schritt an. Gib erst danach die Antwort.
  direct: >-
    Beantworte die folgende Frage. Gib nur die Antwort an, ohne etwas davor oder danach. Wenn es Optionen
    gibt, nenne nur den Buchstaben der richtigen.
  choice: 'Schließe mit einer Zeile der Form "Antwort: X", wobei X der Buchstabe der richtigen Option ist.'
  number: 'Schließe mit einer Zeile der Form "Antwort: X", wobei X eine Zahl ist.'
  span: >-
    Schließe mit einer Zeile der Form "Antwort: X", wobei X die kürzeste wörtlich aus dem Text übernommene
    Stelle ist, die die Frage beantwortet.
  short: 'Schließe mit einer Zeile der Form "Antwort: X", wobei X allein die möglichst knappe Antwort ist.'
  math: 'Schließe mit einer Zeile der Form "Antwort: \boxed{X}", wobei X das Ergebnis in LaTeX ist.'
  open: >-
    Schließe mit deiner vollständigen Antwort an die fragende Person, auf Deutsch, zwischen <answer> und
    </answer>. Sie sieht nichts anderes.
  question: Frage
  context: Text
  cause: Was war die Ursache?
  effect: Was geschah infolgedessen?
