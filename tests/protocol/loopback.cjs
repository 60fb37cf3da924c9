// The conformance suite's mock servers listen on every interface. This holds them to loopback.
// Giving `listen` a host would make it asynchronous, and the suite reads the port straight away.
const net = require("node:net");
const bind = net.Server.prototype._listen2;

net.Server.prototype._listen2 = function (_address, port, _family, ...rest) {
  return bind.call(this, "127.0.0.1", port, 4, ...rest);
};
