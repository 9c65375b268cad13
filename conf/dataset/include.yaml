# Each language has exams of its own, so there is no English reference.
defaults: [custom, _self_]
_target_: polyroute.datasets.columns.ColumnDataset
name: include
source: CohereLabs/include-base-44
parallel: false
columns: {category: domain}
first_option: 0
known_by: [regional_feature, domain, option_a]
available: [Albanian, Arabic, Armenian, Azerbaijani, Basque, Belarusian, Bengali, Bulgarian, Chinese,
  Croatian, Dutch, Estonian, Finnish, French, Georgian, German, Greek, Hebrew, Hindi, Hungarian, Indonesian,
  Italian, Japanese, Kazakh, Korean, Lithuanian, Malay, Malayalam, Nepali, North Macedonian, Persian, Polish,
  Portuguese, Russian, Serbian, Spanish, Tagalog, Tamil, Telugu, Turkish, Ukrainian, Urdu, Uzbek, Vietnamese]
default_languages: [zh, es, de, hi, bn, id, ko]
