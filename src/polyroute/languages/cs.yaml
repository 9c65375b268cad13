# Model-written. en.yaml explains the fields.
name: Czech
resource: high
multipliers: {mil.: 1000000}
cues: [odpověď, odpovědí, konečný výsledek, správná možnost, správnou možností, vybírám]
links: [je, zní, bude, tedy, proto, možnost, písmeno, na otázku]
after_letters: [je správn*, protože]
verdicts: [proto, tedy, tudíž, závěrem, správn*, nejlepší, nejpravděpodobněj*, pravděpodobněj*]
negations: [ne, není, nejsou, nikoli*, nesprávn*, chybn*, méně]
conjunctions: [ale, zatímco, protože, jelikož, ačkoli]
refusals: [nemohu, nelze určit, nelze vypočítat, dostatek informací, více informací, nevím]
hedges: [možná, pravděpodobně, předpoklád*, přibližně, nicméně]
corrections: [počkat, počkej*, oprava, chyba, omlouvám, vlastně]
denials: [ne, není, nikoli*, nebyl*, namísto, na rozdíl od]
denials_after: [není, nebyl*, je špatně]
denial_ends: [nýbrž, jen, pouze, až]
ands: [a]
ors: [nebo, či]
thans: [než]
fractions: {a půl: 0.5}
scores: [skóre, hodnocení, známka]
bounds: [více než, méně než]
prompts:
  native: >-
    Odpověz na následující otázku česky, ve dvou částech. Nejprve napiš "Úvaha:" a přemýšlej krok za krokem. Teprve
    potom uveď odpověď.
  scot: >-
    Odpověz na následující otázku česky, ve třech částech. Nejprve napiš "Strategie:" a uveď nejúčinnější strategii
    řešení. Potom napiš "Úvaha:" a použij ji krok za krokem. Teprve potom uveď odpověď.
  direct: >-
    Odpověz na následující otázku. Uveď pouze odpověď, nic před ní ani za ní. Jsou-li dány možnosti, uveď
    pouze písmeno té správné.
  choice: 'Zakonči řádkem ve tvaru "Odpověď: X", kde X je písmeno správné možnosti.'
  number: 'Zakonči řádkem ve tvaru "Odpověď: X", kde X je číslo.'
  span: >-
    Zakonči řádkem ve tvaru "Odpověď: X", kde X je nejkratší úsek doslova převzatý z textu, který odpovídá na
    otázku.
  short: 'Zakonči řádkem ve tvaru "Odpověď: X", kde X je samotná odpověď, co nejméně slovy.'
  math: 'Zakonči řádkem ve tvaru "Odpověď: \boxed{X}", kde X je výsledek v LaTeXu.'
  open: Zakonči svou úplnou odpovědí tazateli, česky, mezi <answer> a </answer>. Nic jiného neuvidí.
  question: Otázka
  context: Text
  cause: Co bylo příčinou?
  effect: Co se v důsledku toho stalo?
