# Model-written. en.yaml explains the fields.
name: Somali
resource: low
numerals: [eber, kow, laba, saddex, afar, shan, lix, toddoba, siddeed, sagaal, toban]
cues: [jawaab*, doorashada saxda ah]
links: [waa, saxda ah, ugu dambeysa, kama dambaysta ah, waxay noqonaysaa, waxay tahay, doorashada, xarafka]
after_letters: [waa, ayaa, sababtoo ah]
verdicts: [sidaas darteed, sidaa darteed, markaa, sax, saxda, ugu]
negations: [maaha, ma aha, khalad, qalad]
conjunctions: [laakiin, sababtoo ah, halka, inkastoo]
refusals: [ma aqaan, kama jawaabi karo, macluumaad ku filan, "lama go'aamin karo"]
hedges: [malaha, laga yaabaa, qiyaastii, si kastaba]
corrections: [sug, sixid, raalli]
denials_after: [maaha, ma aha]
ands: [iyo]
ors: [ama, mise]
fractions: {iyo bar: 0.5}
scores: [dhibco]
prompts:
  native: >-
    Ka jawaab su'aasha soo socota af Soomaali, adigoo u qaybinaya laba qaybood. Marka hore qor "Sababayn:" oo u
    fikir tallaabo tallaabo. Intaas kadib oo keliya bixi jawaabta.
  scot: >-
    Ka jawaab su'aasha soo socota af Soomaali, adigoo u qaybinaya saddex qaybood. Marka hore qor "Xeelad:" oo sheeg
    xeeladda ugu waxtarka badan ee lagu xallin karo. Kadib qor "Sababayn:" oo u dabaq tallaabo tallaabo. Intaas
    kadib oo keliya bixi jawaabta.
  direct: >-
    Ka jawaab su'aasha soo socota. Bixi jawaabta oo keliya, waxna ha ka hormarin hana ka daba marin. Haddii ay
    jiraan doorashooyin, bixi xarafka midda saxda ah oo keliya.
  choice: >-
    Ku soo gabagabee sadar qaabkiisu yahay "Jawaab: X", halkaas oo X ay tahay xarafka doorashada saxda ah.
  number: 'Ku soo gabagabee sadar qaabkiisu yahay "Jawaab: X", halkaas oo X ay tahay tiro.'
  span: >-
    Ku soo gabagabee sadar qaabkiisu yahay "Jawaab: X", halkaas oo X ay tahay weedha ugu gaaban ee sida ay
    tahay qoraalka looga soo guuriyay ee ka jawaabaysa su'aasha.
  short: >-
    Ku soo gabagabee sadar qaabkiisu yahay "Jawaab: X", halkaas oo X ay tahay jawaabta oo keliya, oo erayo
    kooban ah.
  math: >-
    Ku soo gabagabee sadar qaabkiisu yahay "Jawaab: \boxed{X}", halkaas oo X ay tahay natiijada oo LaTeX ku
    qoran.
  open: >-
    Ku soo gabagabee jawaabtaada oo dhammaystiran ee qofka wax weydiiyay, af Soomaali, inta u dhexeysa
    <answer> iyo </answer>. Wax kale ma arki doono.
  question: Su'aal
  context: Qoraal
  cause: Maxay ahayd sababtu?
  effect: Maxaa ka dhashay?
