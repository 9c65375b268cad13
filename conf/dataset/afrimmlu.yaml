defaults: [custom, _self_]
_target_: polyroute.datasets.columns.ColumnDataset
name: afrimmlu
source: masakhane/afrimmlu
columns: {options: choices}
available: [amh, eng, ewe, fra, hau, ibo, kin, lin, lug, orm, sna, sot, swa, twi, wol, xho, yor, zul]
default_languages: [am, ha, ig, sn, sw, yo]
