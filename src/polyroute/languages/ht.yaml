# Model-written. en.yaml explains the fields.
name: Haitian Creole
resource: low
decimal: ","
numerals: [zewo, en, de, twa, kat, senk, sis, sèt, uit, nèf, dis]
multipliers: {mil: 1000, milyon: 1000000}
cues: [repons, bon opsyon, bon chwa]
links: [se, lan, la, an, final, kòrèk, opsyon, lèt]
after_letters: [se, paske]
verdicts: [kidonk, donk, se poutèt sa, kòrèk, pi bon]
negations: [pa, mwens]
conjunctions: [men, paske, pandan, byenke]
refusals: [pa ka reponn, pa ka detèmine, ase enfòmasyon, pa konnen]
hedges: [petèt, pwobableman, sipoze, anviwon, sepandan]
corrections: [tann, koreksyon, erè, padon]
denials: [pa, olye]
denials_after: [pa]
denial_ends: [sèlman]
ands: [ak, epi]
ors: [oswa, oubyen]
thans: [pase]
fractions: {edmi: 0.5}
scores: [nòt]
prompts:
  native: >-
    Reponn kesyon sa a an kreyòl ayisyen, an de pati. Premyèman, ekri "Rezònman:" epi reflechi etap pa etap. Se
    sèlman apre sa pou ou bay repons lan.
  scot: >-
    Reponn kesyon sa a an kreyòl ayisyen, an twa pati. Premyèman, ekri "Estrateji:" epi di estrateji ki pi efikas
    pou rezoud li. Apre sa, ekri "Rezònman:" epi aplike l etap pa etap. Se sèlman apre sa pou ou bay repons lan.
  direct: >-
    Reponn kesyon sa a. Bay repons lan sèlman, san anyen anvan ni apre. Si gen opsyon, bay lèt bon opsyon an
    sèlman.
  choice: 'Fini ak yon liy nan fòm "Repons: X", kote X se lèt bon opsyon an.'
  number: 'Fini ak yon liy nan fòm "Repons: X", kote X se yon nonb.'
  span: >-
    Fini ak yon liy nan fòm "Repons: X", kote X se fraz ki pi kout la, kopye egzakteman nan tèks la, ki reponn
    kesyon an.
  short: 'Fini ak yon liy nan fòm "Repons: X", kote X se repons lan sèlman, ak mwens mo posib.'
  math: 'Fini ak yon liy nan fòm "Repons: \boxed{X}", kote X se rezilta a an LaTeX.'
  open: >-
    Fini ak repons konplè ou pou moun ki poze kesyon an, an kreyòl ayisyen, ant <answer> ak </answer>. Li p ap
    wè anyen ankò.
  question: Kesyon
  context: Tèks
  cause: Ki sa ki te lakòz sa?
  effect: Ki sa ki te rive kòm rezilta?
