# The image for the cases that use system paths or init scripts.
ARG BASE_IMAGE
FROM $BASE_IMAGE
RUN printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d && chmod +x /usr/sbin/policy-rc.d \
 && apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends -o Dpkg::Options::=--force-unsafe-io \
    apache2 cron default-jre-headless gosu gunicorn libapache2-mod-php mariadb-server nginx php-cli php-fpm postgresql procps \
    python3 python3-psycopg2 python3-pymysql redis-server sudo tomcat10 tomcat10-user
RUN echo 'Listen 127.0.0.1:8000' >/etc/apache2/ports.conf \
 && a2dismod mpm_event && a2enmod mpm_prefork php8.2 \
 && printf 'ServerName localhost\nDocumentRoot /mnt\n<Directory /mnt>\nRequire all granted\nFallbackResource /index.php\n</Directory>\n' >/etc/apache2/sites-enabled/000-default.conf \
 && rm /etc/nginx/sites-enabled/default \
 && echo 'server { listen 127.0.0.1:8000; location / { include fastcgi_params; fastcgi_param SCRIPT_FILENAME /mnt/index.php; fastcgi_pass unix:/run/php/php8.2-fpm.sock; } }' >/etc/nginx/sites-enabled/app \
 && sed -i 's/scram-sha-256$/trust/' /etc/postgresql/*/main/pg_hba.conf \
 && printf '[mysqld]\ninnodb_log_file_size=4M\n' >/etc/mysql/conf.d/small.cnf \
 && service mariadb start && service mariadb stop \
 && tomcat10-instance-create -p 8000 /srv/tomcat && mkdir -p /srv/tomcat/webapps/ROOT \
 && sed -i 's/port="8000"/& address="127.0.0.1"/' /srv/tomcat/conf/server.xml \
 && printf '#!/bin/sh\n. /etc/apache2/envvars\nmkdir -p "$APACHE_RUN_DIR"\nexec apache2 -DFOREGROUND\n' >/usr/local/bin/apache2-foreground \
 && chmod +x /usr/local/bin/apache2-foreground
ENV CATALINA_BASE=/srv/tomcat CATALINA_OPTS=-XX:TieredStopAtLevel=1
