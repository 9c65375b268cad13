# Model-written. en.yaml explains the fields.
name: Filipino
resource: mid
articles: [ang, mga, si]
cues: [sagot, kasagutan, tamang opsyon, tamang pagpipilian]
links: [ay, ang, opsyon, letra, letrang, titik, sa tanong]
after_letters: [ay, ang, dahil]
verdicts: [samakatuwid, kaya, kung gayon, tama, tamang, pinaka*, mas malamang]
negations: [hindi, mali, maling]
conjunctions: [ngunit, pero, habang, dahil, sapagkat]
refusals: [hindi ko masasagot, hindi matukoy, hindi matutukoy, sapat na impormasyon, karagdagang impormasyon,
  hindi ko alam]
hedges: [marahil, siguro, baka, ipagpalagay, humigit-kumulang, gayunpaman]
corrections: [sandali, teka, pagwawasto, paumanhin, pasensya]
denials: [hindi, sa halip na]
denials_after: [ay mali, ay hindi]
denial_ends: [kundi, lamang, lang]
ands: [at]
ors: [o]
thans: [kaysa]
fractions: {at kalahati: 0.5}
scores: [iskor, marka, puntos]
prompts:
  native: >-
    Sagutin ang sumusunod na tanong sa wikang Filipino, sa dalawang bahagi. Isulat muna ang "Pangangatwiran:" at
    mag-isip nang hakbang-hakbang. Saka lamang ibigay ang sagot.
  scot: >-
    Sagutin ang sumusunod na tanong sa wikang Filipino, sa tatlong bahagi. Isulat muna ang "Estratehiya:" at sabihin
    ang pinakamabisang estratehiya sa paglutas nito. Pagkatapos, isulat ang "Pangangatwiran:" at gamitin ito nang
    hakbang-hakbang. Saka lamang ibigay ang sagot.
  direct: >-
    Sagutin ang sumusunod na tanong. Ibigay lamang ang sagot, nang walang anuman bago o pagkatapos nito. Kung
    may mga pagpipilian, ibigay lamang ang titik ng tama.
  choice: 'Magtapos sa isang linyang may anyong "Sagot: X", kung saan ang X ay ang titik ng tamang pagpipilian.'
  number: 'Magtapos sa isang linyang may anyong "Sagot: X", kung saan ang X ay isang numero.'
  span: >-
    Magtapos sa isang linyang may anyong "Sagot: X", kung saan ang X ay ang pinakamaikling pariralang
    eksaktong kinopya mula sa teksto na sumasagot sa tanong.
  short: >-
    Magtapos sa isang linyang may anyong "Sagot: X", kung saan ang X ay ang sagot lamang, sa pinakakaunting
    salita.
  math: 'Magtapos sa isang linyang may anyong "Sagot: \boxed{X}", kung saan ang X ay ang resulta sa LaTeX.'
  open: >-
    Magtapos sa iyong buong sagot sa nagtanong, sa wikang Filipino, sa pagitan ng <answer> at </answer>. Wala
    na siyang ibang makikita.
  question: Tanong
  context: Teksto
  cause: Ano ang naging sanhi?
  effect: Ano ang nangyari bilang resulta?
