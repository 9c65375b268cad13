# Model-written. en.yaml explains the fields.
name: Polish
resource: high
cues: [odpowiedź, odpowiedzią, odpowiedz, wynik końcowy, ostateczny wynik, poprawna opcja, prawidłowa opcja,
  wybieram]
links: [to, jest, brzmi, będzie, wynosi, więc, zatem, opcja, litera, na pytanie]
after_letters: [jest, ponieważ, bo]
verdicts: [dlatego, zatem, więc, podsumowując, poprawn*, prawidłow*, najlepsz*, najbardziej]
negations: [nie, niepoprawn*, nieprawidłow*, błędn*, mniej]
conjunctions: [ale, natomiast, podczas gdy, ponieważ, bo, chociaż]
refusals: [nie mogę odpowiedzieć, nie mogę określić, nie mogę obliczyć,
  nie można określić, nie da się, wystarczających informacji, więcej informacji, nie wiem]
hedges: [być może, prawdopodobnie, zakładając, załóżmy, około, jednak]
corrections: [chwila, czekaj, poprawka, błąd, przepraszam, właściwie]
denials: [nie, zamiast, w przeciwieństwie do]
denials_after: [nie jest, nie był*, jest błędn*]
denial_ends: [lecz, tylko, dopiero]
ands: [i, oraz]
ors: [lub, albo, czy]
thans: [niż, od]
fractions: {i pół: 0.5}
scores: [ocena, wynik, punktacja]
bounds: [więcej niż, mniej niż, ponad]
prompts:
  native: >-
    Odpowiedz na poniższe pytanie po polsku, w dwóch częściach. Najpierw napisz "Rozumowanie:" i myśl krok po kroku.
    Dopiero potem podaj odpowiedź.
  scot: >-
    Odpowiedz na poniższe pytanie po polsku, w trzech częściach. Najpierw napisz "Strategia:" i podaj
    najskuteczniejszą strategię rozwiązania. Następnie napisz "Rozumowanie:" i zastosuj ją krok po kroku. Dopiero
    potem podaj odpowiedź.
  direct: >-
    Odpowiedz na poniższe pytanie. Podaj samą odpowiedź, bez niczego przed nią ani po niej. Jeśli podano
    opcje, podaj tylko literę poprawnej.
  choice: 'Zakończ wierszem w postaci "Odpowiedź: X", gdzie X to litera poprawnej opcji.'
  number: 'Zakończ wierszem w postaci "Odpowiedź: X", gdzie X to liczba.'
  span: >-
    Zakończ wierszem w postaci "Odpowiedź: X", gdzie X to najkrótszy fragment, dosłownie skopiowany z tekstu,
    który odpowiada na pytanie.
  short: 'Zakończ wierszem w postaci "Odpowiedź: X", gdzie X to sama odpowiedź, w jak najmniejszej liczbie słów.'
  math: 'Zakończ wierszem w postaci "Odpowiedź: \boxed{X}", gdzie X to wynik zapisany w LaTeX-u.'
  open: >-
    Zakończ pełną odpowiedzią dla osoby pytającej, po polsku, między <answer> a </answer>. Ta osoba nie
    zobaczy nic więcej.
  question: Pytanie
  context: Tekst
  cause: Co było przyczyną?
  effect: Co się stało w rezultacie?
