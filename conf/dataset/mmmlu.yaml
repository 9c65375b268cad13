defaults: [custom, _self_]
_target_: polyroute.datasets.catalog.Mmmlu
name: mmmlu
source: openai/MMMLU
columns:
  options: [A, B, C, D]
known_by: ["Unnamed: 0", Question, A, B, C, D, Answer, Subject]
available: [AR_XY, BN_BD, DE_DE, ES_LA, FR_FR, HI_IN, ID_ID, IT_IT, JA_JP, KO_KR, PT_BR, SW_KE, YO_NG, ZH_CN]
default_languages: [zh, es-la, de, hi, bn, id, ko, sw, yo]
