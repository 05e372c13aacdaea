import { RegistryLogin } from '../../core/protocol/agent.ts';
import { objectRoute, type Route } from '../http/route.ts';
import type { OutboundContext } from '../outbound/context.ts';
import { lookUpImage } from '../registries/routes.ts';
import { readValue } from '../secrets/vault.ts';
import type { ServicesContext } from './context.ts';
import { admitService } from './find.ts';
import { carriedLogin } from './logins.ts';

/** As `/distribution`, for a caller who has no login. It uses the service's, if an update to that image would keep it. */
export function serviceImageRoute(context: ServicesContext & OutboundContext): Route {
  return objectRoute('GET', '/starling/services/:id/distribution', 'registry.call', async (c) => {
    const { value: service } = await admitService(context, c.var, c.req.param('id'));
    const Image = c.req.query('image') ?? '';
    const { id } = carriedLogin(c, service, { TaskTemplate: { ContainerSpec: { Image } } });
    const login = id === undefined ? {} : RegistryLogin.parse(JSON.parse(String(await readValue(context, id))));
    return c.json(await lookUpImage(context, Image, login));
  });
}
