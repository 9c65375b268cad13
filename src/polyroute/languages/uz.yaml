# Model-written. en.yaml explains the fields. Replies write the apostrophe in three ways, and may be in Cyrillic.
name: Uzbek
resource: low
cues: [javob, javobi, javobim, javobimiz, "to'g'ri variant", to‘g‘ri variant, toʻgʻri variant, yakuniy natija, жавоб]
questions: [masala]
links: [bu, esa, bu yerda, variant, varianti, quyidagicha]
after_letters: [variant*, javob*, chunki, "bo'ladi", bo‘ladi, boʻladi, "to'g'ri*", to‘g‘ri*, toʻgʻri*]
verdicts: [demak, shuning uchun, shunday qilib, xulosa*, "to'g'ri*", to‘g‘ri*, toʻgʻri*, eng mos]
negations: [emas*, "noto'g'ri*", noto‘g‘ri*, notoʻgʻri*, xato, mos kelmaydi]
conjunctions: [ammo, lekin, biroq, chunki]
refusals: [javob bera olmayman, "aniqlab bo'lmaydi", aniqlab bo‘lmaydi, yetarli emas, bilmayman]
hedges: [balki, ehtimol, faraz*, taxminan, biroq]
corrections: [kuting, tuzatish, kechirasiz, uzr]
denials_after: [emas*, "noto'g'ri*", noto‘g‘ri*, notoʻgʻri*, xato, "o'rniga"]
denial_ends: [faqat]
ands: [va, hamda, butun]
ors: [yoki]
fractions: {yarim: 0.5}
scores: [ball, baho]
prompts:
  native: >-
    Quyidagi savolga o‘zbek tilida, ikki qismda javob ber. Avval "Mulohaza:" deb yoz va bosqichma-bosqich fikr
    yurit. Javobni faqat shundan keyin ber.
  scot: >-
    Quyidagi savolga o‘zbek tilida, uch qismda javob ber. Avval "Strategiya:" deb yoz va uni yechishning eng
    samarali strategiyasini ayt. So‘ng "Mulohaza:" deb yoz va uni bosqichma-bosqich qo‘lla. Javobni faqat shundan
    keyin ber.
  direct: >-
    Quyidagi savolga javob ber. Oldidan ham, ketidan ham hech narsa qo‘shmay, faqat javobni yoz. Variantlar
    bo‘lsa, faqat to‘g‘ri variantning harfini yoz.
  choice: '"Javob: X" ko‘rinishidagi qator bilan tugat, bunda X — to‘g‘ri variantning harfi.'
  number: '"Javob: X" ko‘rinishidagi qator bilan tugat, bunda X — son.'
  span: >-
    "Javob: X" ko‘rinishidagi qator bilan tugat, bunda X — matndan aynan ko‘chirilgan, savolga javob beradigan
    eng qisqa ibora.
  short: '"Javob: X" ko‘rinishidagi qator bilan tugat, bunda X — imkon qadar qisqa javobning o‘zi.'
  math: '"Javob: \boxed{X}" ko‘rinishidagi qator bilan tugat, bunda X — LaTeX bilan yozilgan natija.'
  open: >-
    Oxirida savol bergan kishiga to‘liq javobingni o‘zbek tilida <answer> va </answer> orasida yoz. U boshqa hech
    narsani ko‘rmaydi.
  question: Savol
  context: Matn
  cause: Buning sababi nima edi?
  effect: Natijada nima bo‘ldi?
