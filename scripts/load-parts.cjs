// Where the agent's executable starts. The rest of its code is in assets, which take no memory until they are asked for.
const { isBuiltin } = require('node:module');
const { getRawAsset } = require('node:sea');
const { compileFunction } = require('node:vm');

const parts = new Map();

function load(id) {
  if (isBuiltin(id)) return require(id);
  // Packages probe for optional add-ons. The executable's own `require` refuses those too, but prints a warning.
  if (!id.startsWith('./')) throw Object.assign(new Error(`Cannot find module ${id}`), { code: 'MODULE_NOT_FOUND' });
  if (!parts.has(id)) {
    const filename = id.slice(2);
    const source = Buffer.from(getRawAsset(filename)).toString();
    const part = { exports: {} };
    compileFunction(source, ['module', 'require', '__dirname'], { filename })(part, load, __dirname);
    parts.set(id, part.exports);
  }
  return parts.get(id);
}

load('./starling-agent.js');
