/* Each names a folder src/NAME/service that defines NAME_service. In this order they hear of each
 * event, and add to the status. */
SERVICE(qos)
SERVICE(topology)
SERVICE(links)
SERVICE(doctor)
SERVICE(history)
SERVICE(paths)
