export const DISCOVERY_PROTOCOL = '/leyline/discovery/1.0.0';
export const SYNC_PROTOCOL = '/leyline/sync/1.0.0';
export const FLEET_PROTOCOL = '/leyline/fleet/1.0.0';
/** A name of our own keeps the DHT apart from every public one. */
export const DHT_PROTOCOL = '/leyline/kad/1.0.0';
export const CONNECT_PROTOCOL = '/leyline/connect/1.0.0';
