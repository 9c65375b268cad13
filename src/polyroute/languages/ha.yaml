# Model-written. en.yaml explains the fields.
name: Hausa
resource: low
numerals: [sifili, ɗaya, biyu, uku, huɗu, biyar, shida, bakwai, takwas, tara, goma]
cues: [amsa, amsar, zaɓin da ya dace, zabin da ya dace]
links: [ita ce, shi ne, shine, itace, ce, ne, daidai, ta ƙarshe, ta karshe, da ta dace, zaɓi, zabi, zaɓin,
  zabin]
after_letters: [ce, ne, ita ce, shi ne, saboda]
verdicts: [saboda haka, don haka, daidai, mafi]
negations: [ba, kuskure]
conjunctions: [amma, saboda, domin, yayin da]
refusals: [ba zan iya, ban sani ba, babu isasshen bayani, ƙarin bayani]
hedges: [wataƙila, watakila, kusan, kimanin, amma]
corrections: [dakata, gyara, yi haƙuri, yi hakuri]
denials: [ba]
denial_ends: [sai]
ands: [da]
ors: [ko]
fractions: {da rabi: 0.5}
scores: [maki]
prompts:
  native: >-
    Amsa tambayar da ke ƙasa da Hausa, a sassa biyu. Da farko, rubuta "Tunani:" ka yi tunani mataki-mataki. Sai
    bayan haka ka ba da amsa.
  scot: >-
    Amsa tambayar da ke ƙasa da Hausa, a sassa uku. Da farko, rubuta "Dabara:" ka bayyana dabarar da ta fi dacewa
    wajen warware ta. Sannan rubuta "Tunani:" ka yi amfani da ita mataki-mataki. Sai bayan haka ka ba da amsa.
  direct: >-
    Amsa tambayar da ke ƙasa. Ba da amsar kawai, ba tare da komai kafin ta ko bayanta ba. Idan akwai
    zaɓuɓɓuka, ba da harafin zaɓin da ya dace kawai.
  choice: 'Ka ƙare da layi mai siffar "Amsa: X", inda X yake nufin harafin zaɓin da ya dace.'
  number: 'Ka ƙare da layi mai siffar "Amsa: X", inda X yake nufin lamba.'
  span: >-
    Ka ƙare da layi mai siffar "Amsa: X", inda X yake nufin mafi gajeren yanki da aka kwafa daidai daga
    rubutun wanda ke amsa tambayar.
  short: 'Ka ƙare da layi mai siffar "Amsa: X", inda X yake nufin amsar kawai, cikin kalmomi mafi ƙaranci.'
  math: 'Ka ƙare da layi mai siffar "Amsa: \boxed{X}", inda X yake nufin sakamakon a LaTeX.'
  open: >-
    Ka ƙare da cikakkiyar amsarka ga mai tambayar, da Hausa, tsakanin <answer> da </answer>. Ba zai ga wani
    abu ba sai ita.
  question: Tambaya
  context: Rubutu
  cause: Mene ne dalilin?
  effect: Me ya faru a sakamakon haka?
