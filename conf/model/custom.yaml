defaults: [endpoint, _self_]
