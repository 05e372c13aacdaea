// One process of a function that is invoked with JSON. It loads a bundle, serves invocations on a loopback port,
// and tells its parent which.
import { createServer, type RequestListener } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';

const [bundle = '', exported = ''] = process.argv.slice(2);
process.on('disconnect', () => process.exit(0));
const handler = (await import(bundle))[exported];

const invokeWithJson: RequestListener = async (request, response) => {
  try {
    response.end(JSON.stringify((await handler(await json(request))) ?? null));
  } catch (error) {
    console.error(`${bundle} failed:`, error);
    response.writeHead(500).end();
  }
};

const server = createServer({ keepAliveTimeout: 0 }, invokeWithJson);
server.listen(0, '127.0.0.1', () => process.send?.((server.address() as AddressInfo).port));
