import { alertRoutes } from '../alerts/routes.ts';
import { agentAuditRoutes, auditRoutes } from '../audit/routes.ts';
import { backupRoutes } from '../backup/backup-routes.ts';
import { restoreRoutes } from '../backup/restore-routes.ts';
import { swarmRoutes } from '../cluster/routes.ts';
import { confinementOf } from '../confinement/confine.ts';
import { containerListRoutes } from '../containers/list.ts';
import { containerRoutes } from '../containers/routes.ts';
import { pageRoutes } from '../dashboard/page-routes.ts';
import { sessionRoutes } from '../dashboard/session-routes.ts';
import { diagnosisRoutes } from '../diagnosis/routes.ts';
import { eventRoutes } from '../events/routes.ts';
import { portForwardRoutes } from '../exec/port-forward-routes.ts';
import { commandRoutes } from '../exec/routes.ts';
import { agentRoute, commonRoute, type Route, route } from '../http/route.ts';
import { importRoutes } from '../imports/routes.ts';
import { clusterKeyRoutes } from '../keys/routes.ts';
import { logPollRoutes } from '../logs/poll-routes.ts';
import { logRoutes } from '../logs/routes.ts';
import { metricsRoutes } from '../metrics/routes.ts';
import { agentNetworkRoutes, networkVersions } from '../networks/agent-routes.ts';
import { networkRoutes } from '../networks/routes.ts';
import { agentNodeRoutes } from '../nodes/agent-routes.ts';
import { nodeRoutes } from '../nodes/routes.ts';
import { pathRoutes } from '../paths/routes.ts';
import { planRoutes } from '../plans/routes.ts';
import { distributionRoutes } from '../registries/routes.ts';
import { releaseRoutes } from '../releases/routes.ts';
import { agentRequestRoutes } from '../requests/agent-routes.ts';
import { tunnelRoutes } from '../requests/tunnels/routes.ts';
import { runRoutes } from '../schedules/routes.ts';
import { fileRoutes } from '../secrets/routes.ts';
import { agentSecretRoutes } from '../services/agent-routes.ts';
import { seenServices } from '../services/find.ts';
import { serviceImageRoute } from '../services/image-routes.ts';
import { serviceRoutes } from '../services/routes.ts';
import { taskRoutes } from '../services/task-routes.ts';
import { clusterSummaryRoutes } from '../summaries/cluster-routes.ts';
import { eventSummaryRoutes } from '../summaries/event-routes.ts';
import { resourceSummaryRoutes } from '../summaries/resource-routes.ts';
import { serviceSummaryRoutes } from '../summaries/service-routes.ts';
import { probeRoutes } from '../system/probe-routes.ts';
import { pushRoutes } from '../system/push-routes.ts';
import { systemRoutes } from '../system/routes.ts';
import { agentTaskRoutes } from '../tasks/agent-routes.ts';
import { tokenRoutes } from '../tokens/routes.ts';
import { whoamiRoute } from '../tokens/whoami.ts';
import { upkeepRoutes } from '../upkeep/routes.ts';
import { agentVolumeRoutes } from '../volumes/agent-routes.ts';
import { assignedVolumes } from '../volumes/assignments.ts';
import { volumeRoutes } from '../volumes/routes.ts';
import type { AppContext } from './context.ts';

/** The first that matches a request answers it. */
export function allRoutes(context: AppContext): Route[] {
  const confine = confinementOf(context);
  return [
    ...agentNodeRoutes(context, (asked) => networkVersions(context, asked)),
    ...agentTaskRoutes(context, (ledger) => assignedVolumes(context, ledger)),
    ...agentSecretRoutes(context),
    ...agentNetworkRoutes(context),
    ...agentRequestRoutes(context),
    ...agentVolumeRoutes(context),
    ...agentAuditRoutes(context),
    ...tunnelRoutes(context),
    agentRoute('ALL', '/*', 'agent.fetch', (c) => c.notFound()),

    ...systemRoutes(context),
    ...swarmRoutes(context),
    ...nodeRoutes(context),
    ...serviceRoutes(context, confine),
    ...taskRoutes(context),
    ...containerListRoutes(context),
    ...networkRoutes(context, (access) => seenServices(context, access), confine),
    ...pathRoutes(context),
    ...volumeRoutes(context, confine),
    ...fileRoutes(context, 'secret', confine),
    ...fileRoutes(context, 'config', confine),
    ...releaseRoutes(context),
    ...diagnosisRoutes(context),
    ...clusterSummaryRoutes(context),
    ...serviceSummaryRoutes(context),
    ...resourceSummaryRoutes(context),
    ...eventSummaryRoutes(context),
    ...planRoutes(context),
    ...importRoutes(context),
    ...runRoutes(context),
    ...upkeepRoutes(context),
    ...logRoutes(context),
    ...logPollRoutes(context),
    ...eventRoutes(context),
    ...metricsRoutes(context),
    ...commandRoutes(context),
    ...containerRoutes(context),
    ...portForwardRoutes(context),
    ...pushRoutes(context),
    ...distributionRoutes(context),
    serviceImageRoute(context),
    ...tokenRoutes(context),
    whoamiRoute(context, () => allRoutes(context)),
    ...auditRoutes(context),
    ...alertRoutes(context),
    ...clusterKeyRoutes(context),
    ...backupRoutes(context),
    ...restoreRoutes(context),
    ...probeRoutes(context),
    ...sessionRoutes(context),
    ...pageRoutes(context),
    commonRoute('GET', '/*', 'unknown.read', (c) => c.notFound()),
    route('ALL', '/*', 'unknown.update', (c) => c.notFound()),
  ];
}
